//! What every example does around its server: arguments, the first line, signals, the exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::net::ToSocketAddrs;
use std::process::ExitCode;

use loopgroup::{Address, GroupHandle};

/// Runs `example`, and turns its error into one line and the status 1.
pub fn main(example: impl FnOnce() -> io::Result<()>) -> ExitCode {
    match example() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(
                io::stderr(),
                "error: {}",
                error.to_string().replace('\n', " ")
            );
            ExitCode::FAILURE
        }
    }
}

/// The argument at `position`, from 1.
pub fn argument(position: usize) -> Option<String> {
    let argument = std::env::args_os().nth(position)?;
    Some(argument.to_string_lossy().into_owned())
}

/// The argument at `position`, or an error that shows `usage`.
pub fn required(position: usize, usage: &str) -> io::Result<String> {
    argument(position).ok_or_else(|| io::Error::other(format!("usage: {usage}")))
}

/// The address to listen on: the first argument, or `127.0.0.1:7878`.
pub fn address() -> String {
    argument(1).unwrap_or_else(|| "127.0.0.1:7878".to_owned())
}

/// The address to connect to: the second argument. A mistyped name is better found now than by the
/// first client.
pub fn upstream(usage: &str) -> io::Result<Address> {
    let upstream = Address::from(required(2, usage)?);
    if let Address::Name(name) = &upstream
        && let Err(error) = name.to_socket_addrs()
    {
        return Err(io::Error::other(format!("upstream {name:?}: {error}")));
    }
    Ok(upstream)
}

/// Prints the first line, and blocks until SIGINT or SIGTERM has shut `workers` down.
pub fn serve_until_signal(address: impl Display, workers: &GroupHandle) -> io::Result<()> {
    let (terminated, backend) = (workers.shutdown_on_signal()?, workers.backend());
    writeln!(io::stdout(), "listening on {address} ({backend})")?;
    let report = terminated.wait()?;
    match report.failures().len() {
        0 => Ok(()),
        _ => Err(io::Error::other(report.to_string())),
    }
}
