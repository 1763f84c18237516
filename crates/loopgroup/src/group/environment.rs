//! The settings that come from the environment.

use std::num::NonZero;
use std::{env, io, thread};

use crate::providers::Candidates;

const MAX_THREADS: usize = 4096;

/// The variable's value without surrounding spaces. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

pub(super) fn thread_count(asked: usize) -> io::Result<usize> {
    let (count, source) = match variable("LOOPGROUP_THREADS").filter(|_| asked == 0) {
        None => (asked, "the builder"),
        Some(text) => match text.parse() {
            Ok(count) => (count, "LOOPGROUP_THREADS"),
            Err(_) => {
                let expected = format!("a number from 0 to {MAX_THREADS}");
                return Err(invalid(format!(
                    "LOOPGROUP_THREADS is {text:?}, not {expected}"
                )));
            }
        },
    };
    match count {
        0 => Ok(MAX_THREADS.min(2 * thread::available_parallelism().map_or(1, NonZero::get))),
        1..=MAX_THREADS => Ok(count),
        _ => Err(invalid(format!(
            "{source} asks for {count} threads, and the most is {MAX_THREADS}"
        ))),
    }
}

/// Keeps only the backend that `LOOPGROUP_BACKEND` names, if it is set. That one has no fallback.
pub(super) fn narrow(candidates: Candidates) -> io::Result<Candidates> {
    let Some(name) = variable("LOOPGROUP_BACKEND") else {
        return Ok(candidates);
    };
    (candidates.named(&name)).map_err(|error| invalid(format!("LOOPGROUP_BACKEND: {error}")))
}
