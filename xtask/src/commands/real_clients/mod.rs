//! `cargo xtask real-clients`
//!
//! Programs that know nothing of loopgroup talk to the examples, on the loopback.

mod gateway;
mod redis;
mod rig;
mod sockets;
mod web;

use std::time::Instant;

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;
use crate::backend;
use rig::Rig;

pub(super) const COMMAND: Command = Command {
    name: "real-clients",
    options: "[--backend NAME,..]",
    about: "Drives the examples with curl, wrk, redis-benchmark and others, on io_uring and epoll.",
    run,
};

/// Each program, and its Debian package.
const TOOLS: [(&str, &str); 8] = [
    ("curl", "curl"),
    ("h2load", "nghttp2-client"),
    ("openssl", "openssl"),
    ("promtool", "prometheus"),
    ("redis-benchmark", "redis-tools"),
    ("redis-server", "redis-server"),
    ("socat", "socat"),
    ("wrk", "wrk"),
];

/// It starts the servers that it needs, and returns what it saw.
type Check = fn(&Rig) -> Result<String>;

const CHECKS: [(&str, Check); 16] = [
    ("curl, in the clear", web::curl_in_the_clear),
    ("curl, over TLS", web::curl_over_tls),
    ("wrk", web::wrk),
    ("h2load", web::h2load),
    ("openssl s_client", web::s_client),
    ("SIGTERM during /slow", web::sigterm_during_slow),
    ("gateway, traffic", gateway::traffic),
    ("gateway, rate limit", gateway::rate_limit),
    ("gateway, outages", gateway::outages),
    ("gateway, ws and sse", gateway::websocket_and_events),
    ("gateway, SIGTERM", gateway::sigterm_under_load),
    ("promtool", web::promtool),
    ("redis-benchmark", redis::benchmark),
    ("socat, Unix socket", sockets::socat_on_unix),
    ("socat, UDP", sockets::socat_on_udp),
    ("proxy, slow reader", sockets::proxy_to_a_slow_reader),
];

fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "these checks need Linux");
    let mut backends = backend::named_by(&mut args, "--backend")?;
    if backends.is_empty() {
        backends = vec!["io_uring", "epoll"];
    }
    crate::finish(args)?;
    for (tool, package) in TOOLS {
        let found = cmd!(sh, "sh -c 'command -v $0' {tool}").read();
        ensure!(found.is_ok(), "install {tool} (Debian: {package})");
    }
    let has_websockets = sh.cmd(gateway::PYTHON).args(["-c", "import websockets"]);
    ensure!(
        has_websockets.read().is_ok(),
        "install Python's websockets (Debian: python3-websockets)"
    );
    // As the tests are built, so that after them nothing is left to do.
    crate::emulation::enable(sh)?;
    cmd!(sh, "cargo build --workspace --examples").run()?;

    let mut failed = 0;
    for backend in &backends {
        let rig = Rig::new(backend)?;
        for (name, check) in CHECKS {
            let began = Instant::now();
            let (verdict, details) = match check(&rig) {
                Ok(seen) => ("ok", seen),
                Err(error) => {
                    failed += 1;
                    ("FAILED", format!("{error:#}"))
                }
            };
            let seconds = began.elapsed().as_secs_f64();
            println!("{verdict:6} {backend:8}  {name:20} {seconds:5.1} s  {details}");
        }
    }
    let total = backends.len() * CHECKS.len();
    ensure!(failed == 0, "{failed} of {total} checks failed");
    println!("all {total} checks passed");
    Ok(())
}
