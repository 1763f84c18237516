//! The UDP calls that no library offers without `unsafe`. They are here because the engine has
//! none. Only `loopgroup` may use them: they can change in any release.

mod options;
#[cfg(target_os = "linux")]
mod sendmmsg;
mod transmit;

pub use options::{ask_for_local_ips, receive_trains};
#[cfg(target_os = "linux")]
pub use sendmmsg::send_many;
pub use transmit::Transmit;
