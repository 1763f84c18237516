//! Finds the sends that do not end at once, so that only those need a timer.
//!
//! A send that has not ended by the end of the turn after its own is overdue. While none is, a
//! send costs a push and two counts, and no call.

use std::cell::{Cell, RefCell};

use loopgroup_core::Token;

/// Names the turn of a send. Only two turns are watched at a time.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum SendTicket {
    #[default]
    Even,
    Odd,
}

#[derive(Default)]
pub(crate) struct SendWatch {
    turns: [Sends; 2],
    current: Cell<SendTicket>,
}

#[derive(Default)]
struct Sends {
    tokens: RefCell<Vec<Token>>,
    unended: Cell<usize>,
}

impl SendWatch {
    #[inline]
    pub(crate) fn begin(&self, token: Token) -> SendTicket {
        let ticket = self.current.get();
        let sends = &self.turns[ticket as usize];
        sends.tokens.borrow_mut().push(token);
        sends.unended.update(|count| count + 1);
        ticket
    }

    /// For a send that has not been called overdue.
    #[inline]
    pub(crate) fn end(&self, ticket: SendTicket) {
        self.turns[ticket as usize]
            .unended
            .update(|count| count - 1);
    }

    #[inline]
    pub(super) fn unended(&self) -> usize {
        self.turns[0].unended.get() + self.turns[1].unended.get()
    }

    /// If any send of the last turn has not ended, `suspect` gets the tokens of all of them.
    #[inline]
    pub(super) fn end_turn(&self, mut suspect: impl FnMut(Token, SendTicket)) {
        let last = match self.current.get() {
            SendTicket::Even => SendTicket::Odd,
            SendTicket::Odd => SendTicket::Even,
        };
        let sends = &self.turns[last as usize];
        let mut tokens = sends.tokens.borrow_mut();
        if sends.unended.take() > 0 {
            tokens.iter().for_each(|token| suspect(*token, last));
        }
        tokens.clear();
        self.current.set(last);
    }
}
