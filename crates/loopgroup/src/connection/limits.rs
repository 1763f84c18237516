use std::time::Duration;

use crate::sync::pressure::Marks;

/// The settings of `ChannelOptions` that the state machine goes by.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub(crate) marks: Marks,
    pub(crate) write_timeout: Duration,
    pub(crate) linger_silence: Duration,
    pub(crate) linger_limit: Duration,
}
