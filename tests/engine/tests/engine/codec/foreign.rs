//! Codecs that were written for tokio.

use std::io::{self, ErrorKind};

use loopgroup::codec::TokioCodec;
use loopgroup::{Bytes, BytesMut, EmbeddedStages};
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec, LinesCodec, LinesCodecError};

use super::model::Outcome::{Other, TooLong};
use super::model::{decode, embed, frame};

#[test]
fn a_tokio_codec_reads_back_what_it_writes() {
    let codec = TokioCodec::new(16, LengthDelimitedCodec::new());
    let mut stages: EmbeddedStages<BytesMut, Bytes> = embed(codec);
    stages.write("hello").unwrap();
    let written = stages.take_output();
    assert_eq!(written, "\0\0\0\x05hello");
    assert_eq!(decode(stages, written.chunks(1)), [frame("hello")]);
}

#[test]
fn a_tokio_codec_hears_of_the_end_of_input() {
    let stages = embed(TokioCodec::symmetric(16, LinesCodec::new()));
    assert_eq!(decode(stages, ["a\nlast"]), ["a", "last"].map(frame));
}

#[test]
fn the_adapter_limits_a_codec_that_has_no_limit_and_then_ends_the_input() {
    let stages = embed(TokioCodec::symmetric(4, LinesCodec::new()));
    let read = decode(stages, ["abc\nabc\nabcd\nok\n"]);
    assert_eq!(read, [frame("abc"), frame("abc"), TooLong]);
}

#[test]
fn the_error_of_a_tokio_codec_can_be_downcast_and_comes_once() {
    let mut stages = embed(TokioCodec::symmetric(
        16,
        LinesCodec::new_with_max_length(2),
    ));
    stages.feed("abcdef\nok\n");
    let [Err(error)] = &stages.take_results()[..] else {
        panic!("one error should come");
    };
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    assert!(error.get_ref().unwrap().is::<LinesCodecError>());
    assert!(stages.input_has_ended());
}

/// Pairs of bytes. An odd last byte is padding, unless it is `!`.
struct Pairs;

impl Decoder for Pairs {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        Ok((input.len() >= 2).then(|| input.split_to(2)))
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        match &input[..] {
            b"!" => Err(io::Error::other("bad padding")),
            _ => self.decode(input),
        }
    }
}

impl Encoder<BytesMut> for Pairs {
    type Error = io::Error;

    fn encode(&mut self, pair: BytesMut, output: &mut BytesMut) -> io::Result<()> {
        output.unsplit(pair);
        Ok(())
    }
}

#[test]
fn a_tokio_codec_alone_judges_the_bytes_that_are_left_at_the_end() {
    let read = |input| decode(embed(TokioCodec::symmetric(16, Pairs)), [input]);
    assert_eq!(read("ab."), [frame("ab")]);
    assert_eq!(read("ab!"), [frame("ab"), Other]);
}
