//! Finds request bodies that have stalled.
//!
//! A service takes hyper's own body type, which has no timeout and cannot be wrapped. So this
//! follows the framing of the bytes that pass between the stream and hyper. It only measures:
//! hyper alone decides what is valid, and where a request ends.

mod frames;
mod http1;
mod http2;

pub(super) use http1::Http1Upload;
pub(super) use http2::Http2Uploads;
