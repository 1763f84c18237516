//! Clients of `gateway`, with a real Redis beside it and the example `http` behind it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::Cmd;

use super::rig::{Rig, Server, block, eventually, output_of};
use super::web::{curl, load_with_h2load, load_with_wrk};

const NO_LIMIT: &str = "1000000000";
const REDIS_SOCKET: &str = "redis.sock";
/// Debian's own Python, which has its `python3-websockets`.
pub(super) const PYTHON: &str = "/usr/bin/python3";
const WEBSOCKET_CLIENT: &str = include_str!("websocket_client.py");

/// The three processes.
struct Service {
    gateway: Server,
    upstream: Server,
    redis: Server,
    url: String,
}

impl Service {
    fn start(rig: &Rig, limit: &str) -> Result<Self> {
        let (redis, upstream) = (start_redis(rig)?, rig.serve("http", &["127.0.0.1:0"])?);
        let socket = rig.sh.current_dir().join(REDIS_SOCKET);
        let redis_url = format!("redis+unix://{}", socket.display());
        let arguments = ["127.0.0.1:0", &redis_url, &upstream.address, limit];
        let gateway = rig.serve("gateway", &arguments)?;
        Ok(Self {
            url: format!("http://{}", gateway.address),
            gateway,
            upstream,
            redis,
        })
    }
}

fn start_redis(rig: &Rig) -> Result<Server> {
    let mut command = Command::new("redis-server");
    command.args(["--port", "0", "--unixsocket", REDIS_SOCKET, "--save", ""]);
    let redis = rig.start(command.stdout(Stdio::null()))?;
    eventually("Redis to start", || Ok(ask_redis(rig, &["PING"]).is_ok()))?;
    Ok(redis)
}

fn ask_redis(rig: &Rig, command: &[&str]) -> Result<String> {
    let client = rig.tool("redis-cli").args(["-s", REDIS_SOCKET]);
    Ok(output_of(client.args(command))?.trim().to_owned())
}

/// How many requests the gateway has taken on in this minute, by its rate limit's count.
fn accepted(rig: &Rig) -> Result<u64> {
    let count = ask_redis(rig, &["GET", "requests:127.0.0.1"])?;
    Ok(if count.is_empty() { 0 } else { count.parse()? })
}

fn status_command<'a>(rig: &'a Rig, url: &str) -> Cmd<'a> {
    let options = "--no-fail --output /dev/null --write-out %{http_code}".split(' ');
    curl(rig, "--http1.1").args(options).arg(url)
}

fn status(rig: &Rig, url: &str) -> Result<String> {
    output_of(status_command(rig, url))
}

fn in_background(command: Cmd<'_>) -> Result<Child> {
    Ok(Command::from(command).stdout(Stdio::piped()).spawn()?)
}

/// The rest of the output of a `client` that must succeed.
fn finish(client: Child) -> Result<String> {
    let output = client.wait_with_output()?;
    ensure!(output.status.success(), "a client failed: {output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

pub(super) fn traffic(rig: &Rig) -> Result<String> {
    let service = Service::start(rig, NO_LIMIT)?;
    let url = &service.url;
    // It takes the gateway's whole timeout, so the rest goes on meanwhile.
    let too_slow = in_background(status_command(rig, &format!("{url}/slow?ms=60000")))?;
    let body = (0..64).map(block).collect::<Vec<_>>().concat();
    rig.sh.write_file("body", &body)?;
    for protocol in ["--http1.1", "--http2-prior-knowledge"] {
        let post = curl(rig, protocol).args(["--data-binary", "@body"]);
        let echo = output_of(post.arg(format!("{url}/echo")))?;
        ensure!(echo.as_bytes() == body, "the echo with {protocol} differs");
    }
    let (by_wrk, by_h2load) = (load_with_wrk(rig, url)?, load_with_h2load(rig, url, "h2c")?);
    let too_slow = finish(too_slow)?;
    ensure!(too_slow == "504", "a slow upstream gave {too_slow}");
    service.gateway.stop()?;
    Ok(format!(
        "bodies echoed; {by_wrk} requests by wrk and {by_h2load} by h2load; 504 for a slow upstream"
    ))
}

pub(super) fn rate_limit(rig: &Rig) -> Result<String> {
    let service = Service::start(rig, "3")?;
    let statuses = (0..5).map(|_| status(rig, &service.url));
    let statuses = statuses.collect::<Result<Vec<_>>>()?.join(" ");
    ensure!(statuses == "200 200 200 429 429", "they were {statuses}");
    let seconds: i64 = ask_redis(rig, &["TTL", "requests:127.0.0.1"])?.parse()?;
    ensure!((1..=60).contains(&seconds), "the count's TTL is {seconds}");
    service.gateway.stop()?;
    Ok(statuses)
}

pub(super) fn outages(rig: &Rig) -> Result<String> {
    let service = Service::start(rig, NO_LIMIT)?;
    let expect = |expected: &str| -> Result<()> {
        let status = status(rig, &service.url)?;
        ensure!(status == expected, "{status} came, not {expected}");
        Ok(())
    };
    let recovers = || eventually("a recovery", || Ok(status(rig, &service.url)? == "200"));
    expect("200")?;

    drop(service.redis);
    (0..3).try_for_each(|_| expect("503"))?;
    let _redis = start_redis(rig)?;
    recovers()?;

    let address = service.upstream.address.clone();
    drop(service.upstream);
    (0..3).try_for_each(|_| expect("502"))?;
    let _upstream = rig.serve("http", &[&address])?;
    (0..3).try_for_each(|_| expect("200"))?;
    service.gateway.stop()?;
    Ok("503 without Redis, 502 without the upstream, and 200 after each".to_owned())
}

pub(super) fn websocket_and_events(rig: &Rig) -> Result<String> {
    let service = Service::start(rig, NO_LIMIT)?;
    let ws = format!("ws://{}/ws", service.gateway.address);
    let mut websocket = in_background(rig.tool(PYTHON).args(["-c", WEBSOCKET_CLIENT, &ws]))?;
    let events = curl(rig, "--http1.1").arg("--no-buffer");
    let mut events = in_background(events.arg(format!("{}/events", service.url)))?;
    await_line(&mut websocket, "echoed")?;
    await_line(&mut events, "data: tick 2")?;

    service.gateway.stop()?;
    finish(events)?;
    let end = finish(websocket)?;
    ensure!(end == "closed with 1001\n", "the WebSocket was {end:?}");
    Ok("echoes and ticks came, and SIGTERM ended both in order".to_owned())
}

fn await_line(client: &mut Child, expected: &str) -> Result<()> {
    let stdout: &mut dyn Read = client.stdout.as_mut().context("no stdout")?;
    // A byte at a time, so that what follows stays in the pipe.
    let mut lines = BufReader::with_capacity(1, stdout).lines();
    let has_come = lines.any(|line| line.is_ok_and(|it| it == expected));
    ensure!(has_come, "a client ended before it printed {expected:?}");
    Ok(())
}

/// Each request that the gateway takes on is counted in Redis first. So all of them have been
/// answered if the clients count as many whole answers.
pub(super) fn sigterm_under_load(rig: &Rig) -> Result<String> {
    const REQUESTS: u64 = 100_000;
    let service = Service::start(rig, NO_LIMIT)?;
    let load = |options: &str| {
        let client = rig.tool("h2load").args(options.split(' '));
        let url = format!("{}/slow?ms=20", service.url);
        in_background(client.args(["-n", &REQUESTS.to_string(), &url]))
    };
    let clients = [load("--h1 -c 16")?, load("-c 4 -m 8")?];
    eventually("the load to flow", || Ok(accepted(rig)? > 500))?;
    service.gateway.stop()?;

    let mut answered = 0;
    for client in clients {
        let report = finish(client)?;
        let count = report.split_once(" succeeded");
        let count = count.and_then(|(before, _)| before.rsplit(' ').next()?.parse::<u64>().ok());
        let count = count.filter(|count| (1..REQUESTS).contains(count));
        ensure!(report.contains(" 0 4xx, 0 5xx"), report);
        answered += count.context(report)?;
    }
    let accepted = accepted(rig)?;
    ensure!(
        answered == accepted,
        "{answered} of {accepted} were answered"
    );
    Ok(format!("all {accepted} accepted requests were answered"))
}
