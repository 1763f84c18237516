use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::path::Path;
use std::process::Command;
use std::{fs, os};

use support::{Example, TestBackend, on_every_named_backend, pattern};

use crate::contract::assert_fails;

on_every_named_backend!(it_serves_what_is_inside_its_directory_and_nothing_else);

fn it_serves_what_is_inside_its_directory_and_nothing_else(backend: &TestBackend) {
    let outside = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("files-{}", backend.name()));
    let (root, secret) = (outside.join("root"), outside.join("secret"));
    let _ = fs::remove_dir_all(&outside);
    fs::create_dir_all(root.join("sub")).unwrap();
    fs::write(&secret, "secret").unwrap();
    fs::write(root.join("sub/big"), pattern(5 << 20)).unwrap();
    fs::write(root.join("empty"), "").unwrap();
    fs::write(root.join("small"), "x").unwrap();
    os::unix::fs::symlink("../secret", root.join("link")).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(root.join("fifo"))
            .status()
            .unwrap()
            .success()
    );

    let example = Example::serve("file_server", backend.name(), &[root.to_str().unwrap()]);
    let (mut client, too_long) = (example.connect(), "n".repeat(10_000));
    let absolute = secret.to_str().unwrap();
    let refused = [
        "../secret",
        absolute,
        "link",
        "fifo",
        "sub",
        "",
        "absent",
        "a\0b",
        &too_long,
    ];
    let requests = format!(
        "{}\nsub/big\r\nempty\n{}",
        refused.join("\n"),
        "small\n".repeat(200)
    );
    client.write_all(requests.as_bytes()).unwrap();
    client.shutdown(Shutdown::Write).unwrap();

    let mut replies = BufReader::new(client);
    for name in refused {
        let mut line = String::new();
        replies.read_line(&mut line).unwrap();
        assert!(line.starts_with("ERR "), "{name:.20?} got {line:?}");
    }
    let mut rest = Vec::new();
    replies.read_to_end(&mut rest).unwrap();
    let parts: [&[u8]; 4] = [
        b"5242880\n",
        &pattern(5 << 20),
        b"0\n",
        &b"1\nx".repeat(200),
    ];
    assert!(rest == parts.concat());
    fs::remove_dir_all(outside).unwrap();
}

#[test]
fn a_missing_directory_is_one_line_and_status_1() {
    let arguments = ["127.0.0.1:0", "no/such/directory"];
    assert_fails(
        Example::command("file_server").args(arguments),
        arguments[1],
    );
}
