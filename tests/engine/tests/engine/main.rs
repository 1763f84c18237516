//! Tests of the engine, in one binary so that they link once.

mod channel_group;
mod codec;
mod echo;
mod embedded;
mod errors;
mod event_loop;
mod group;
mod handler;
mod migration;
mod operations;
mod pipeline;
mod props;
mod reliability;
mod rules;
mod script;
mod shutdown;
mod thread_safety;
mod transports;
