//! Starts the examples and the tools.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, TempDir, cmd};

/// The longest that any one step may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// A backend, and a directory that holds `cert.pem` and `key.pem`. Everything runs in there.
pub(super) struct Rig {
    pub(super) sh: Shell,
    backend: &'static str,
    _directory: TempDir,
}

impl Rig {
    pub(super) fn new(backend: &'static str) -> Result<Self> {
        let sh = Shell::new()?;
        let _directory = sh.create_temp_dir()?;
        sh.change_dir(_directory.path());
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem".split(' ');
        let names = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1".split(' ');
        output_of(cmd!(
            sh,
            "openssl req -x509 {key...} {names...} -out cert.pem"
        ))?;
        Ok(Self {
            sh,
            backend,
            _directory,
        })
    }

    /// A command that is ended if it takes too long.
    pub(super) fn tool(&self, program: &str) -> Cmd<'_> {
        let seconds = PATIENCE.as_secs().to_string();
        cmd!(self.sh, "timeout {seconds} {program}")
    }

    /// Starts a server, whose address is not known.
    pub(super) fn start(&self, command: &mut Command) -> Result<Server> {
        let child = command.current_dir(self.sh.current_dir()).spawn();
        let child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let address = String::new();
        Ok(Server { child, address })
    }

    /// Starts the example `name`, and waits until it listens.
    pub(super) fn serve(&self, name: &str, arguments: &[&str]) -> Result<Server> {
        let mut server = self.start(
            Command::new(crate::build_dir()?.join("examples").join(name))
                .args(arguments)
                .env("LOOPGROUP_BACKEND", self.backend)
                .env("LOOPGROUP_THREADS", "2")
                .stdout(Stdio::piped()),
        )?;
        let mut stdout = BufReader::new(server.child.stdout.take().context("no stdout")?);
        let mut line = String::new();
        stdout.read_line(&mut line)?;
        let address = line
            .strip_prefix("listening on ")
            .and_then(|rest| rest.strip_suffix(&format!(" ({})\n", self.backend)));
        let address = address.with_context(|| format!("the first line of {name} is {line:?}"))?;
        server.address = address.to_owned();
        Ok(server)
    }
}

/// A running server. Dropping it kills the process.
pub(super) struct Server {
    child: Child,
    pub(super) address: String,
}

impl Server {
    /// The most memory that it has had resident, in KiB.
    pub(super) fn peak_kib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let (_, rest) = status.split_once("VmHWM:").context("it has ended")?;
        Ok(rest.split_whitespace().next().unwrap_or(rest).parse()?)
    }

    /// Sends SIGTERM, and demands the status 0.
    pub(super) fn stop(mut self) -> Result<()> {
        let (sh, id) = (Shell::new()?, self.child.id().to_string());
        output_of(cmd!(sh, "sh -c 'kill -TERM $0' {id}"))?;
        eventually("the server to end", || Ok(self.child.try_wait()?.is_some()))?;
        let status = self.child.wait()?;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn eventually(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// The stdout of `command`. If that fails, the error has its stderr.
pub(super) fn output_of(command: Cmd<'_>) -> Result<String> {
    let line = command.to_string();
    let output = command.ignore_status().output()?;
    let (status, stderr) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(status.success(), "`{line}` ended with {status}\n{stderr}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(super) const BLOCK: usize = 64 * 1024;

/// One part of a stream in which a lost, repeated or misplaced stretch shows.
pub(super) fn block(index: usize) -> Vec<u8> {
    let mut block = format!("<{index:09}>").repeat(BLOCK / 11 + 1).into_bytes();
    block.truncate(BLOCK);
    block
}
