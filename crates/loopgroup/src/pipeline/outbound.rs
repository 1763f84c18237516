//! The way down through the stages, which handlers and streams share.

use std::io;

use super::sinks::ForFiles;
use super::stack::{Hook, Stages};
use super::stage::Sink;
use crate::channel::FileRegion;
use crate::connection::{CloseReason, OutputPhase, Phase};
use crate::driver::{Endpoint, Notice, Written};
use crate::sync::mailbox::{Change, Intake};

/// Writes `message` behind all that handles have written so far.
#[inline]
pub(crate) fn write<M: 'static>(
    endpoint: &Endpoint,
    stages: &mut (impl Sink<M> + ?Sized),
    message: M,
) -> io::Result<()> {
    if endpoint.has_mail() {
        collect_mail(endpoint, stages, Change::None);
    }
    endpoint.check_write()?;
    put(endpoint, stages, message)
}

/// Like `write`, with no regard for mail or limits.
#[inline]
pub(crate) fn put<M>(
    endpoint: &Endpoint,
    stages: &mut (impl Sink<M> + ?Sized),
    message: M,
) -> io::Result<()> {
    let result = stages.put(endpoint, message);
    endpoint.end_write(stages.held());
    result
}

/// Writes `region` behind all that handles have written so far.
pub(crate) fn write_file<M: 'static>(
    endpoint: &Endpoint,
    stages: &mut (impl Sink<M> + ?Sized),
    region: FileRegion,
) -> io::Result<()> {
    if endpoint.has_mail() {
        collect_mail(endpoint, stages, Change::None);
    }
    endpoint.check_write()?;
    endpoint.check_file_count()?;
    put_file(endpoint, stages, region)
}

fn put_file<M>(
    endpoint: &Endpoint,
    stages: &mut (impl Sink<M> + ?Sized),
    region: FileRegion,
) -> io::Result<()> {
    let level = stages.make_way_for_file(endpoint);
    let result = level.and_then(|level| endpoint.queue_file(region, level));
    endpoint.end_write(stages.held());
    result
}

/// These messages were counted when they were accepted, so no limit applies.
#[inline(never)]
pub(crate) fn collect_mail<M: 'static>(
    endpoint: &Endpoint,
    stages: &mut (impl Sink<M> + ?Sized),
    then: Change,
) {
    endpoint.collect_mail(then, |written| {
        if endpoint.has_unplaced_flush() {
            place_flushes(endpoint, stages);
        }
        let result = match written {
            Written::Message(message) => put(endpoint, stages, message),
            Written::File(region) => put_file(endpoint, stages, region),
        };
        let Err(error) = result else {
            return;
        };
        let loss = format!("an earlier message was dropped: {error}");
        endpoint.note_loss(io::Error::new(error.kind(), loss).into());
        if endpoint.connection().is_open() {
            endpoint.notify(Notice::Error(error));
        } else {
            endpoint.connection().close(error.into());
        }
    });
}

/// So that a flush neither waits for a later message, nor fails with one.
fn place_flushes<M>(endpoint: &Endpoint, stages: &mut (impl Sink<M> + ?Sized)) {
    if let Err(error) = stages.pass_down(endpoint) {
        on_failed(endpoint, Hook::Flush, error.into());
    }
    endpoint.end_write(stages.held());
    endpoint.place_flushes();
}

/// Has the stages pass down what they have gathered, and their last bytes if the output is ending.
#[inline(always)]
pub(crate) fn flush<M: Into<S::Out> + 'static, S: Stages>(endpoint: &Endpoint, stages: &mut S) {
    if endpoint.has_files() {
        endpoint.send_files(&mut ForFiles(stages));
    }
    let phase = endpoint.connection().output_phase();
    match phase {
        OutputPhase::Open => call(endpoint, stages, Hook::Flush),
        OutputPhase::Sealing => seal::<M, S>(endpoint, stages),
        _ => {}
    }
    endpoint.end_write(stages.queued());
}

#[cold]
fn seal<M: Into<S::Out> + 'static, S: Stages>(endpoint: &Endpoint, stages: &mut S) {
    collect_mail::<M>(endpoint, stages, Change::Narrow(Intake::NoMessages));
    call(endpoint, stages, Hook::Flush);
    // The next run carries that out. The peer must not get a clean end first.
    if endpoint.has_queued_failure() {
        return;
    }
    if stages.queued() == 0 {
        if endpoint.has_files() {
            return;
        }
        call(endpoint, stages, Hook::Close);
        return endpoint.connection().seal_output();
    }
    // A stage that has failed has sealed the output. Any other waits for the peer to answer.
    let mut connection = endpoint.connection();
    if connection.output_phase() == OutputPhase::Sealing && connection.is_input_over() {
        let lost = "the input ended while a stage still held bytes to send";
        connection.abort(io::Error::new(io::ErrorKind::UnexpectedEof, lost).into());
    } else if connection.phase() == Phase::Closing && !connection.is_stalled() {
        drop(connection);
        if stages.waits_for_peer() {
            endpoint.begin_write_timeout();
        }
    }
}

#[inline(always)]
fn call(endpoint: &Endpoint, stages: &mut impl Stages, hook: Hook) {
    if let Err(error) = stages.call(endpoint, hook) {
        on_failed(endpoint, hook, error.into());
    }
}

/// It closes without asking the handler, or a stage that always fails would spin. What the stage
/// did pass down, such as a TLS alert, still goes out.
#[cold]
fn on_failed(endpoint: &Endpoint, hook: Hook, error: CloseReason) {
    let mut connection = endpoint.connection();
    connection.close(error.clone());
    if hook == Hook::Flush {
        connection.seal_output();
        endpoint.note_loss(connection.reason().cloned().unwrap_or(error));
        drop(connection);
        endpoint.discard_files();
    }
}
