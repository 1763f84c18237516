//! Cuts one direction of an HTTP/2 connection into frames (RFC 9113, section 4.1).

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
const PRIORITY: u8 = 2;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const SETTINGS: u8 = 4;
pub(super) const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;
/// A type that means nothing.
const UNASSIGNED: u8 = 0xff;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const HEADER_LEN: usize = 9;

/// As much of one frame as has passed in one read or write.
pub(super) struct Part<'a> {
    pub(super) kind: u8,
    pub(super) stream: u32,
    pub(super) payload: &'a [u8],
    pub(super) is_last: bool,
    /// For `DATA` and `HEADERS`: the sender's side of the stream ends with this part.
    pub(super) ends_stream: bool,
}

pub(super) struct Frames {
    /// The current frame's, or between frames the last one's.
    header: [u8; HEADER_LEN],
    header_filled: usize,
    payload_left: usize,
}

impl Frames {
    /// The first frame comes after `skipped` other bytes.
    pub(super) fn after(skipped: usize) -> Self {
        Self {
            header: [0, 0, 0, UNASSIGNED, 0, 0, 0, 0, 0],
            header_filled: if skipped > 0 { HEADER_LEN } else { 0 },
            payload_left: skipped,
        }
    }

    /// Takes the next part off `bytes`. After `None`, they are empty.
    pub(super) fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Part<'a>> {
        if bytes.is_empty() {
            return None;
        }
        if self.header_filled < HEADER_LEN {
            let more = take(bytes, HEADER_LEN - self.header_filled);
            self.header[self.header_filled..][..more.len()].copy_from_slice(more);
            self.header_filled += more.len();
            if self.header_filled < HEADER_LEN {
                return None;
            }
            self.payload_left = number(&self.header[..3]) as usize;
        }
        let payload = take(bytes, self.payload_left);
        self.payload_left -= payload.len();
        let is_last = self.payload_left == 0;
        if is_last {
            self.header_filled = 0;
        }
        Some(Part {
            kind: self.header[3],
            stream: number(&self.header[5..]),
            payload,
            is_last,
            ends_stream: is_last && self.header[4] & END_STREAM != 0,
        })
    }

    /// Whether a frame of any kind may come next.
    pub(super) fn is_at_boundary(&self) -> bool {
        let [_, _, _, kind, flags, ..] = self.header;
        let is_in_headers = matches!(kind, HEADERS | CONTINUATION) && flags & END_HEADERS == 0;
        self.header_filled == 0 && !is_in_headers
    }
}

fn take<'a>(bytes: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(most.min(bytes.len()));
    *bytes = rest;
    taken
}

/// A big-endian number of up to 31 bits.
pub(super) fn number(bytes: &[u8]) -> u32 {
    (bytes.iter()).fold(0, |sum, byte| sum << 8 | u32::from(*byte)) & (u32::MAX >> 1)
}

/// A frame that makes its receiver reset `stream`, and nothing else: a stream that depends on
/// itself is a stream error (RFC 7540, section 5.3.1).
pub(super) fn provoke_reset(stream: u32) -> Vec<u8> {
    let stream = stream.to_be_bytes();
    [&[0, 0, 5, PRIORITY, 0][..], &stream, &stream, &[0]].concat()
}
