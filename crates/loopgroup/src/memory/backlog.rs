//! Finds a server in memory by its name, and holds its connections until they are accepted.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};

use super::duplex::{End, Notifier};
use crate::address::MemoryAddress;
use crate::sync::primitives::lock;

const MAX_BACKLOG: usize = 65_536;

/// The number of the group, and the name.
type Key = (u64, Arc<str>);

static SERVERS: Mutex<BTreeMap<Key, Arc<Backlog>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Backlog {
    address: MemoryAddress,
    limit: usize,
    /// Of each connection's input.
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<End>,
    notifier: Option<Notifier>,
}

impl Backlog {
    pub(super) fn set_notifier(&self, notifier: Option<Notifier>) {
        lock(&self.state).notifier = notifier;
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.state).waiting.is_empty()
    }

    pub(crate) fn accept(&self) -> Option<End> {
        lock(&self.state).waiting.pop_front()
    }

    pub(crate) fn address(&self) -> &MemoryAddress {
        &self.address
    }
}

/// Holds a name. Dropping it frees the name, and resets the connections that wait.
pub(crate) struct Registration {
    key: Key,
    pub(crate) backlog: Arc<Backlog>,
}

impl Registration {
    pub(crate) fn new(
        address: &MemoryAddress,
        group: u64,
        limit: usize,
        capacity: usize,
    ) -> io::Result<Self> {
        if address.name.is_empty() {
            let why = "the name is empty";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let (key, mut servers) = ((group, address.name.clone()), lock(&SERVERS));
        if servers.contains_key(&key) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let backlog = Arc::new(Backlog {
            address: MemoryAddress {
                name: address.name.clone(),
                group: Some(group),
            },
            limit: limit.clamp(1, MAX_BACKLOG),
            capacity,
            state: Mutex::default(),
        });
        servers.insert(key.clone(), backlog.clone());
        Ok(Self { key, backlog })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&SERVERS).remove(&self.key);
        let waiting = std::mem::take(&mut lock(&self.backlog.state).waiting);
        waiting.iter().for_each(End::reset_on_close);
    }
}

/// Connects a client on `group`, whose end has room for `capacity` bytes of input.
pub(crate) fn connect(address: &MemoryAddress, group: u64, capacity: usize) -> io::Result<End> {
    let refused = |why| io::Error::new(io::ErrorKind::ConnectionRefused, why);
    // Held to the end, so that no connection joins the backlog of a server that has closed.
    let servers = lock(&SERVERS);
    let backlog = servers.get(&(address.group.unwrap_or(group), address.name.clone()));
    let backlog = backlog.ok_or_else(|| refused("the group has no server of that name"))?;
    let mut state = lock(&backlog.state);
    if state.waiting.len() >= backlog.limit {
        return Err(refused("the server's backlog is full"));
    }
    let [client, server] = End::pair(backlog.address.clone(), [capacity, backlog.capacity]);
    state.waiting.push_back(server);
    state.notifier.iter().for_each(Notifier::notify);
    Ok(client)
}
