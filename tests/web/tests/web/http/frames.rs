//! Just enough HTTP/2 for a client that answers nothing unless it is told to, not even a ping.

use std::io::{Read, Write};
use std::net::TcpStream;

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub(super) const DATA: u8 = 0;
const HEADERS: u8 = 1;
pub(super) const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
pub(super) const PING: u8 = 6;
pub(super) const GOAWAY: u8 = 7;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const END_STREAM: u8 = 1;
pub(super) const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

#[derive(Debug)]
pub(super) struct Frame {
    pub(super) kind: u8,
    pub(super) stream: u8,
    pub(super) payload: Vec<u8>,
}

pub(super) fn encode(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    let [.., high, low] = payload.len().to_be_bytes();
    [&[0, high, low, kind, flags, 0, 0, 0, stream], payload].concat()
}

pub(super) fn send(client: &mut TcpStream, kind: u8, flags: u8, stream: u8, payload: &[u8]) {
    let frame = encode(kind, flags, stream, payload);
    client.write_all(&frame).unwrap();
}

/// Sends the preface and the settings.
pub(super) fn open(mut client: TcpStream) -> TcpStream {
    client.write_all(PREFACE).unwrap();
    send(&mut client, SETTINGS, 0, 0, &[]);
    client
}

/// What follows the preface: the settings, and `GET path` on the first stream.
pub(super) fn send_get(client: &mut TcpStream, path: &str) {
    send(client, SETTINGS, 0, 0, &[]);
    send_request(client, 1, path);
}

/// `GET path`.
pub(super) fn send_request(client: &mut TcpStream, stream: u8, path: &str) {
    // From HPACK's static table: GET, http, and the name `:path`.
    let block = [&[0x82, 0x86, 0x04, path.len() as u8], path.as_bytes()].concat();
    send(client, HEADERS, END_STREAM | END_HEADERS, stream, &block);
}

/// The head of `POST path`, with the body still to come.
pub(super) fn begin_post(client: &mut TcpStream, stream: u8, path: &str) {
    let block = [&[0x83, 0x86, 0x04, path.len() as u8], path.as_bytes()].concat();
    send(client, HEADERS, END_HEADERS, stream, &block);
}

/// Confirms the server's settings, which makes them hold.
pub(super) fn accept_settings(client: &mut TcpStream) {
    next(client, SETTINGS);
    send(client, SETTINGS, ACK, 0, &[]);
}

/// Returns once the server has read all that was sent.
pub(super) fn ping(client: &mut TcpStream) {
    send(client, PING, 0, 0, &[0; 8]);
    next(client, PING);
}

/// Lets the server send `count` more bytes.
pub(super) fn open_window(client: &mut TcpStream, count: u32) {
    for stream in [0, 1] {
        send(client, WINDOW_UPDATE, 0, stream, &count.to_be_bytes());
    }
}

#[track_caller]
pub(super) fn read(client: &mut TcpStream) -> Frame {
    let mut head = [0; 9];
    client.read_exact(&mut head).unwrap();
    let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
    client.read_exact(&mut payload).unwrap();
    let [_, _, _, kind, .., stream] = head;
    Frame {
        kind,
        stream,
        payload,
    }
}

/// The next frame of this kind. No stream may be reset before it.
#[track_caller]
pub(super) fn next(client: &mut TcpStream, kind: u8) -> Frame {
    loop {
        match read(client) {
            frame if frame.kind == kind => return frame,
            frame => assert_ne!(frame.kind, RST_STREAM, "{frame:?}"),
        }
    }
}

#[track_caller]
pub(super) fn read_body(client: &mut TcpStream, len: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < len {
        body.extend(next(client, DATA).payload);
    }
    body
}
