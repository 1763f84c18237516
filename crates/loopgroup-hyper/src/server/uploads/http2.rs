//! Knows which HTTP/2 streams are in the middle of a body, and whether flow control lets them go on.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::frames::{self, DATA, Frames, HEADERS, RST_STREAM, SETTINGS, WINDOW_UPDATE, number};
use crate::server::silence::Silence;
use crate::server::status::Status;

const DEFAULT_WINDOW: i64 = 65_535;
const SETTINGS_INITIAL_WINDOW_SIZE: u32 = 4;
const SETTING_LEN: usize = 6;

pub(in crate::server) struct Http2Uploads {
    received: Frames,
    sent: Frames,
    /// The payload so far of our own `SETTINGS` or `WINDOW_UPDATE`.
    sent_payload: Vec<u8>,
    /// By stream. hyper resets those beyond its limit, which removes them.
    uploads: BTreeMap<u32, Upload>,
    latest_stream: u32,
    initial_window: i64,
    connection_window: i64,
    limit: Duration,
}

#[derive(Default)]
struct Upload {
    /// What has been added to the stream's initial window, less what the client has used.
    window_change: i64,
    /// Set while the client may send, and does not.
    silence: Option<Silence>,
}

impl Http2Uploads {
    /// `preface_left` bytes of input come before the first frame.
    pub(in crate::server) fn new(limit: Duration, preface_left: usize) -> Self {
        Self {
            received: Frames::after(preface_left),
            sent: Frames::after(0),
            sent_payload: Vec::new(),
            uploads: BTreeMap::new(),
            latest_stream: 0,
            initial_window: DEFAULT_WINDOW,
            connection_window: DEFAULT_WINDOW,
            limit,
        }
    }

    pub(in crate::server) fn note_received(&mut self, mut bytes: &[u8]) {
        while let Some(part) = self.received.next(&mut bytes) {
            match part.kind {
                HEADERS if part.is_last && part.stream > self.latest_stream => {
                    self.latest_stream = part.stream;
                    if !part.ends_stream {
                        self.uploads.insert(part.stream, Upload::default());
                    }
                }
                DATA | HEADERS => {
                    if part.kind == DATA {
                        self.note_data(part.stream, part.payload.len() as i64);
                    }
                    if part.ends_stream {
                        self.uploads.remove(&part.stream);
                    }
                }
                RST_STREAM => _ = self.uploads.remove(&part.stream),
                _ => {}
            }
        }
    }

    fn note_data(&mut self, stream: u32, count: i64) {
        self.connection_window -= count;
        let Some(upload) = self.uploads.get_mut(&stream).filter(|_| count > 0) else {
            return;
        };
        upload.window_change -= count;
        // A client may send its bodies in turn, so the later ones have not stalled either.
        for (_, upload) in self.uploads.range_mut(stream..) {
            upload.silence = None;
        }
    }

    pub(in crate::server) fn note_sent(&mut self, mut bytes: &[u8]) {
        while let Some(part) = self.sent.next(&mut bytes) {
            match part.kind {
                SETTINGS | WINDOW_UPDATE => {
                    self.sent_payload.extend_from_slice(part.payload);
                    if part.is_last {
                        self.note_window(part.kind, part.stream);
                        self.sent_payload.clear();
                    }
                }
                RST_STREAM => _ = self.uploads.remove(&part.stream),
                _ => {}
            }
        }
    }

    fn note_window(&mut self, kind: u8, stream: u32) {
        let payload = &self.sent_payload;
        if kind == SETTINGS {
            for setting in payload.chunks_exact(SETTING_LEN) {
                if number(&setting[..2]) == SETTINGS_INITIAL_WINDOW_SIZE {
                    self.initial_window = number(&setting[2..]).into();
                }
            }
        } else if stream == 0 {
            self.connection_window += i64::from(number(payload));
        } else if let Some(upload) = self.uploads.get_mut(&stream) {
            upload.window_change += i64::from(number(payload));
        }
    }

    /// When a body has stalled for too long, gives input that makes hyper reset its stream. That
    /// tells both the client and the handler, and leaves the other streams alone.
    pub(in crate::server) fn poll_stall(
        &mut self,
        cx: &mut Context<'_>,
        status: &Status,
    ) -> Poll<Vec<u8>> {
        // A client that stalls within a frame cannot answer a ping either, which ends it.
        if !self.received.is_at_boundary() {
            return Poll::Pending;
        }
        let stalled = self.uploads.iter_mut().find_map(|(stream, upload)| {
            if self.connection_window <= 0 || self.initial_window + upload.window_change <= 0 {
                upload.silence = None;
                return None;
            }
            let begin = || Silence::new(status.peer, self.limit);
            let silence = Pin::new(upload.silence.get_or_insert_with(begin));
            silence.poll(cx).is_ready().then_some(*stream)
        });
        stalled.map_or(Poll::Pending, |stream| {
            self.uploads.remove(&stream);
            Poll::Ready(frames::provoke_reset(stream))
        })
    }
}
