//! What a handle can ask of its channel, besides writing a message.

use std::sync::Arc;

use super::event::ChannelEvent;
use super::file_region::FileRegion;
use crate::connection::CloseReason;
use crate::event_loop::LoopShared;
use crate::promise::Completer;
use crate::sync::mailbox::{self, Intake};

pub(crate) enum Request {
    File(FileRegion),
    Flush(Completer<()>),
    WhenWritable(Completer<()>),
    Event(ChannelEvent),
    Move(Move),
    Pause,
    Resume,
    End(Ending),
}

pub(crate) enum Ending {
    ShutdownOutput,
    /// With the error to close for, if any.
    Close(Option<CloseReason>),
    Abort(CloseReason),
}

/// A move to another loop.
pub(crate) struct Move {
    pub(crate) to: Arc<LoopShared>,
    pub(crate) done: Completer<()>,
}

impl mailbox::Request for Request {
    fn needs(&self) -> Intake {
        match self {
            Self::File(_) => Intake::Everything,
            Self::Event(_) => Intake::NoMessages,
            _ => Intake::NoEvents,
        }
    }

    fn leaves(&self) -> Intake {
        match self {
            Self::End(Ending::ShutdownOutput) => Intake::NoMessages,
            Self::End(_) => Intake::NoEvents,
            _ => Intake::Everything,
        }
    }
}
