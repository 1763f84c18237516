//! One framer on another.

use loopgroup::codec::{Delimiter, FixedLength, Idle, LengthField, Lines, TokioCodec, Utf8};
use loopgroup::{Base, EmbeddedStages, Pipeline, PipelineBuilder, Stacked};
use tokio_util::codec::LinesCodec;

use super::model::Outcome::{TooLong, Truncated};
use super::model::{decode, frame};

fn in_frames(payloads: &[&str]) -> Vec<u8> {
    let framed = |it: &&str| [&(it.len() as u32).to_be_bytes(), it.as_bytes()].concat();
    payloads.iter().flat_map(framed).collect()
}

#[test]
fn lines_inside_frames_are_the_same_however_the_input_is_split() {
    let input = in_frames(&["a\nb", "", "c\r", "\ntoo lo", "ng\nd\ne"]);
    let expected = [frame("a"), frame("bc"), TooLong, frame("d"), Truncated];
    for size in 1..=input.len() {
        let outer = Pipeline::new().stage(LengthField::new(64));
        let stages = EmbeddedStages::new(outer.stage(Lines::new(4)));
        assert_eq!(decode(stages, input.chunks(size)), expected);
    }
}

#[test]
fn each_message_of_a_nested_framer_is_one_frame_below() {
    // Unnested, short and long messages are written in two pieces.
    for len in [0, 3, 1000, 40_000] {
        let text = "x".repeat(len);
        let outer = || Pipeline::new().stage(LengthField::new(1 << 20));
        let mut lines = EmbeddedStages::new(outer().stage(Lines::new(len)).stage(Utf8::new()));
        lines.write(text.clone()).unwrap();
        assert_eq!(lines.take_output(), in_frames(&[&format!("{text}\n")]));

        let mut frames = EmbeddedStages::new(outer().stage(LengthField::new(1 << 20)));
        frames.write(text.clone()).unwrap();
        let written = frames.take_output();
        assert_eq!(written[4..], in_frames(&[&text]));
        assert_eq!(decode(frames, [written]), [frame(text)]);
    }
}

#[test]
fn framers_of_every_kind_stack_to_any_depth() {
    let stages = Pipeline::new()
        .stage(Lines::new(64))
        .stage(Idle::new())
        .stage(Delimiter::new(64, ",").unwrap())
        .stage(FixedLength::new(2).unwrap())
        .stage(TokioCodec::symmetric(64, LinesCodec::new()));
    let read = decode(EmbeddedStages::new(stages), ["ab,c\nd,\n"]);
    assert_eq!(read, [frame("abcd")]);
}

#[test]
fn the_type_of_a_stage_is_inferred_from_that_of_the_pipeline() {
    let stages: PipelineBuilder<Stacked<Base, Idle>> = Pipeline::new().stage(Default::default());
    assert_eq!(
        decode(EmbeddedStages::new(stages.stage(Lines::new(4))), ["a\n"]),
        [frame("a")]
    );
}
