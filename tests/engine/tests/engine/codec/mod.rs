//! The codecs, with no socket under them.

mod delimited;
mod foreign;
mod idle;
mod length_field;
mod model;
mod nested;
mod resources;

use loopgroup::{BytesMut, Chunk, Stage};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use self::model::{Outcome, decode, embed};

/// Feeds `input` whole, split at every offset, and byte by byte.
#[track_caller]
fn assert_reads<S>(codec: &S, input: &[u8], expected: &[Outcome])
where
    S: Stage<WireIn = BytesMut, WireOut = Chunk, In: AsRef<[u8]>> + Clone,
{
    for cut in 0..input.len() {
        let halves = [&input[..cut], &input[cut..]];
        assert_eq!(
            decode(embed(codec.clone()), halves),
            expected,
            "cut at {cut}"
        );
    }
    assert_eq!(decode(embed(codec.clone()), input.chunks(1)), expected);
}

#[test]
fn every_codec_agrees_with_the_model_however_its_input_is_split() {
    let config = Config {
        cases: 1000,
        failure_persistence: None,
        ..Config::default()
    };
    let seeded = TestRng::deterministic_rng(RngAlgorithm::default());
    let byte = select(&b"\0\0\0\0\x01\x01\x02\x03\x09\r\r\n\na\xc3\xa9\xff"[..]);
    let input = proptest::collection::vec(byte, 0..64);
    let steps = proptest::array::uniform3(0..6_u8);
    let cases = (any::<[u8; 6]>(), steps, input);
    let verdict =
        TestRunner::new_with_rng(config, seeded).run(&cases, |(choices, steps, input)| {
            model::check(choices, steps, &input);
            Ok(())
        });
    verdict.unwrap();
}
