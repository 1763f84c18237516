//! What a handler hears, and what its context and its channel can do.

mod addresses;
mod deferring;
mod events;
mod limits;
mod panics;
mod probe;
mod settings;
