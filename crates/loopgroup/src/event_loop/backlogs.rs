//! A group's limit on the bytes that wait for slow peers, on all of its connections together.
//!
//! Only a connection whose send is overdue reports here, so the others never take the lock.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use loopgroup_core::Token;

use crate::sync::primitives::lock;

/// A loop's index, and the bits of a token on it.
type ConnectionId = (usize, u64);

/// `L` is a handle to a loop.
pub(crate) struct Backlogs<L> {
    limit: usize,
    table: Mutex<Table<L>>,
}

struct Table<L> {
    total: usize,
    sizes: HashMap<ConnectionId, usize>,
    by_size: BTreeMap<(usize, ConnectionId), L>,
}

impl<L> Backlogs<L> {
    pub(crate) fn new(limit: usize) -> Self {
        let table = Mutex::new(Table {
            total: 0,
            sizes: HashMap::new(),
            by_size: BTreeMap::new(),
        });
        Self { limit, table }
    }

    /// Notes that `bytes` wait on a connection of the loop `home`, which has the position `index`.
    /// Returns the connections that must go for the rest to fit, the largest first.
    pub(crate) fn set(&self, home: L, index: usize, token: Token, bytes: usize) -> Vec<(L, Token)> {
        let (mut table, id) = (lock(&self.table), (index, token.to_bits()));
        table.remove(id);
        if bytes > 0 {
            table.total += bytes;
            table.sizes.insert(id, bytes);
            table.by_size.insert((bytes, id), home);
        }
        let mut shed = Vec::new();
        while table.total > self.limit
            && let Some(&(_, largest)) = table.by_size.keys().next_back()
        {
            shed.extend(table.remove(largest).zip(Some(Token::from_bits(largest.1))));
        }
        shed
    }
}

impl<L> Table<L> {
    fn remove(&mut self, id: ConnectionId) -> Option<L> {
        let bytes = self.sizes.remove(&id)?;
        self.total -= bytes;
        self.by_size.remove(&(bytes, id))
    }
}
