//! Clients of `http`, `https` and `observe`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::Cmd;

use super::rig::{BLOCK, Rig, Server, block, output_of};

const BODY: usize = 32 << 20;

/// The server for `scheme`, which is also its example's name, and its URL.
fn site(rig: &Rig, scheme: &str) -> Result<(Server, String)> {
    let server = match scheme {
        "http" => rig.serve(scheme, &["127.0.0.1:0"])?,
        _ => rig.serve(scheme, &["127.0.0.1:0", "cert.pem", "key.pem"])?,
    };
    let url = format!("{scheme}://{}", server.address);
    Ok((server, url))
}

pub(super) fn curl<'a>(rig: &'a Rig, protocol: &str) -> Cmd<'a> {
    let options = "--disable --silent --show-error --fail --noproxy * --cacert cert.pem";
    rig.tool("curl").args(options.split(' ')).arg(protocol)
}

pub(super) fn curl_in_the_clear(rig: &Rig) -> Result<String> {
    curl_both(rig, "http", "--http2-prior-knowledge")
}

pub(super) fn curl_over_tls(rig: &Rig) -> Result<String> {
    curl_both(rig, "https", "--http2")
}

fn curl_both(rig: &Rig, scheme: &str, http2: &str) -> Result<String> {
    let (server, url) = site(rig, scheme)?;
    let body = (0..BODY / BLOCK).map(block).collect::<Vec<_>>().concat();
    rig.sh.write_file("body", &body)?;
    for (protocol, version) in [("--http1.1", "1.1"), (http2, "2")] {
        let greeting = output_of(curl(rig, protocol).arg(&url))?;
        ensure!(greeting == "hello", "HTTP/{version} answered {greeting:?}");
        let post = "--data-binary @body --output echoed --write-out %{http_version}".split(' ');
        let spoken = output_of(curl(rig, protocol).args(post).arg(format!("{url}/echo")))?;
        ensure!(spoken == version, "HTTP/{spoken} came, not HTTP/{version}");
        let echoed = rig.sh.read_binary_file("echoed")?;
        ensure!(echoed == body, "the echo over HTTP/{version} differs");
    }
    server.stop()?;
    Ok(format!("{} MiB echoed on HTTP/1.1 and HTTP/2", BODY >> 20))
}

pub(super) fn wrk(rig: &Rig) -> Result<String> {
    let mut counts = Vec::new();
    for scheme in ["http", "https"] {
        let (server, url) = site(rig, scheme)?;
        counts.push(format!("{} on {scheme}", load_with_wrk(rig, &url)?));
        server.stop()?;
    }
    Ok(format!("requests, with no error: {}", counts.join(", ")))
}

/// Returns the count of requests, none of which may fail.
pub(super) fn load_with_wrk(rig: &Rig, url: &str) -> Result<u64> {
    let options = "--threads 1 --connections 32 --duration 2s --timeout 30s".split(' ');
    let report = output_of(rig.tool("wrk").args(options).arg(url))?;
    let has_errors = report.contains("Socket errors") || report.contains("Non-2xx");
    let count = report.split_once(" requests in ");
    let count = count.and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
    let count = count.filter(|count| *count > 0 && !has_errors);
    count.context(report)
}

pub(super) fn h2load(rig: &Rig) -> Result<String> {
    let mut counts = Vec::new();
    for (scheme, protocol) in [("http", "h2c"), ("https", "h2")] {
        let (server, url) = site(rig, scheme)?;
        let count = load_with_h2load(rig, &url, protocol)?;
        counts.push(format!("{count} on {protocol}"));
        server.stop()?;
    }
    Ok(format!("requests, with no error: {}", counts.join(", ")))
}

/// Like [`load_with_wrk`], on HTTP/2.
pub(super) fn load_with_h2load(rig: &Rig, url: &str, protocol: &str) -> Result<u64> {
    const REQUESTS: u64 = 4000;
    let options = ["-n", &REQUESTS.to_string(), "-c", "8", "-m", "16", url];
    let report = output_of(rig.tool("h2load").args(options))?;
    let expected = [
        format!("Application protocol: {protocol}\n"),
        format!(" {REQUESTS} succeeded, 0 failed, 0 errored, 0 timeout"),
        format!("status codes: {REQUESTS} 2xx"),
    ];
    ensure!(expected.iter().all(|it| report.contains(it)), report);
    Ok(REQUESTS)
}

pub(super) fn s_client(rig: &Rig) -> Result<String> {
    let (server, _) = site(rig, "https")?;
    for (option, version) in [("-tls1_2", "TLSv1.2"), ("-tls1_3", "TLSv1.3")] {
        let options = "s_client -CAfile cert.pem -verify_return_error -alpn http/1.1 -ign_eof";
        let client = rig.tool("openssl").args(options.split(' '));
        let client = client.args([option, "-connect", &server.address]);
        let request = "GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
        let report = output_of(client.stdin(request))?;
        // It prints `closed` only for a `close_notify`.
        let expected = [
            version,
            "ALPN protocol: http/1.1",
            "\r\n\r\nhello",
            "closed\n",
        ];
        ensure!(expected.iter().all(|it| report.contains(it)), report);
    }
    server.stop()?;
    Ok("TLS 1.2 and 1.3: verified, ALPN, answer, close_notify".to_owned())
}

pub(super) fn sigterm_during_slow(rig: &Rig) -> Result<String> {
    let (server, url) = site(rig, "http")?;
    let mut clients = Vec::new();
    for protocol in ["--http1.1", "--http2-prior-knowledge"] {
        let slow = curl(rig, protocol).args(["--verbose", &format!("{url}/slow?ms=2000")]);
        let mut slow = Command::from(slow);
        let mut client = slow.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let log = BufReader::new(client.stderr.as_mut().context("no stderr")?);
        let mut lines = log.lines().map_while(Result::ok);
        ensure!(lines.any(|it| it.starts_with("> GET")), "curl sent nothing");
        clients.push(client);
    }
    // A later request for each worker. Once those are answered, the earlier ones have been read.
    for _ in 0..2 {
        output_of(curl(rig, "--http1.1").arg(&url))?;
    }
    for client in &mut clients {
        ensure!(client.try_wait()?.is_none(), "curl ended before the signal");
    }
    server.stop()?;
    for client in clients {
        let output = client.wait_with_output()?;
        let is_whole = output.status.success() && output.stdout == b"slept for 2000 ms";
        ensure!(is_whole, "the answer was cut off: {output:?}");
    }
    Ok("whole answers on HTTP/1.1 and HTTP/2, then status 0".to_owned())
}

pub(super) fn promtool(rig: &Rig) -> Result<String> {
    let server = rig.serve("observe", &["127.0.0.1:0"])?;
    let url = format!("http://{}/metrics", server.address);
    let text = output_of(curl(rig, "--http1.1").arg(url))?;
    let ours = text.lines().filter(|it| it.starts_with("loopgroup_"));
    let samples = ours.count();
    ensure!(samples > 0, "/metrics has no series of ours:\n{text}");
    output_of(rig.tool("promtool").args(["check", "metrics"]).stdin(text))?;
    server.stop()?;
    Ok(format!("{samples} samples accepted"))
}
