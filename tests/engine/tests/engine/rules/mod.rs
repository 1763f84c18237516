//! The rules of `docs/reliability.md`, as they apply to a connection.

mod containment;
mod memory;
mod order;
mod silence;
