mod accept;
mod buffers;
mod diagnosis;
mod events;
mod outgoing;
mod probe;
mod receive;
mod registry;
mod request;
mod retirement;
mod ring;
mod selector;
mod send;
mod source;
mod teardown;
mod waker;

use std::io;

use loopgroup_core::{Selector, SelectorConfig};

use crate::{Feature, UringProvider};

pub(crate) fn open(
    settings: &UringProvider,
    config: &SelectorConfig,
) -> io::Result<Box<dyn Selector>> {
    Ok(Box::new(selector::UringSelector::open(settings, config)?))
}

impl UringProvider {
    fn allows(&self, feature: Feature) -> bool {
        !self.disabled.contains(&feature)
    }
}
