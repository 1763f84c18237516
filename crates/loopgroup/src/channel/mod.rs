//! What other threads hold of a connection: its handle, and groups of handles.

mod event;
mod file_region;
mod group;
mod handle;
mod message_size;
mod options;
mod remote;
mod request;

pub use event::ChannelEvent;
pub(crate) use file_region::{FILES_AT_HIGH_MARK, FileRegion, MAX_FILES, too_many_files};
pub use group::{ChannelGroup, LagPolicy};
pub use handle::{Channel, Pause, WriteError};
pub(crate) use message_size::{default_size_of, is_of_unknown_size};
pub use options::ChannelOptions;
pub use remote::ChannelId;
pub(crate) use remote::{Home, Remote};
pub(crate) use request::{Ending, Move, Request};
