//! What one loop runs.

mod containment;
mod futures;
mod intervals;
mod panics;
mod promises;
mod spawning;
mod stalls;
mod tasks;
mod timer_model;
mod timers;
