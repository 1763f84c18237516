//! Serves a tower service on HTTP/1.1 and HTTP/2.

mod accepted;
mod connection;
mod http;
mod http1;
mod http2;
mod in_flight;
mod peer;
mod preface;
mod silence;
mod status;
mod timer;
mod tower;
mod uploads;

use std::time::Duration;

pub use http::{Http, serve};
pub use tower::PeerAddr;

/// A timeout is added to the time, which `Duration::MAX` would overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
