use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::{array, fmt};

use loopgroup_core::udp::Transmit;
use quinn_udp::RecvMeta;

use super::MAX_DATAGRAM;
use super::datagram::{DatagramRef, Route};

/// Room for one received train. Any fits, so the system never cuts one.
const SLOT_SIZE: usize = MAX_DATAGRAM + 1;
/// The kernel's copy into a slot that is not aligned like this takes several times as long on some
/// AMD processors.
const SLOT_ALIGNMENT: usize = 64;
/// A batch starts with the fewest slots, and gets more each time that a receive fills them all.
const FEWEST_SLOTS: usize = 2;
const MOST_SLOTS: usize = 32;
/// Linux sends no longer train.
const MAX_TRAIN_DATAGRAMS: usize = 64;
/// A train must fit into one IPv4 packet, after the headers.
const MAX_TRAIN_BYTES: usize = MAX_DATAGRAM - 20 - 8;

/// Datagrams, in order, that are received or sent with few system calls. Keep it and use it again:
/// it then allocates nothing.
///
/// One that has been received can be sent as it is, which returns each datagram to its sender.
///
/// ```
/// use loopgroup::{DatagramBatch, UdpSocket};
///
/// async fn shout(socket: UdpSocket) -> std::io::Result<()> {
///     let (mut requests, mut replies) = (DatagramBatch::new(), DatagramBatch::new());
///     loop {
///         socket.recv_batch(&mut requests).await?;
///         for request in requests.iter() {
///             let reply = request.bytes().to_ascii_uppercase();
///             replies.push(reply, request.local_ip(), request.peer());
///         }
///         if let Err(error) = socket.send_batch(&mut replies).await {
///             eprintln!("{error}");
///         }
///     }
/// }
/// ```
#[doc(alias("SegmentedDatagramPacket", "GSO", "GRO"))]
#[derive(Default)]
pub struct DatagramBatch {
    /// All of it is initialised. Only what the trains cover means anything.
    buffer: Vec<u8>,
    /// In the order of their bytes in the buffer.
    trains: VecDeque<Train>,
    /// How many trains the next receive may take.
    slots: usize,
    /// What the system said of each slot. It is kept for its allocation.
    received: Vec<RecvMeta>,
}

#[derive(Clone)]
struct Train {
    bytes: Range<usize>,
    /// The size of each datagram but the last. It is 1 if the only datagram is empty.
    stride: usize,
    route: Route,
    is_truncated: bool,
}

impl Train {
    fn single(bytes: Range<usize>, route: Route, is_truncated: bool) -> Self {
        Self {
            stride: bytes.len().max(1),
            bytes,
            route,
            is_truncated,
        }
    }

    fn datagrams(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + use<> {
        let (start, end, stride) = (self.bytes.start, self.bytes.end, self.stride);
        let starts = (0..self.len()).map(move |index| start + index * stride);
        starts.map(move |start| start..end.min(start + stride))
    }

    fn len(&self) -> usize {
        self.bytes.len().div_ceil(self.stride).max(1)
    }

    /// Whether it would still be a train with the datagram `next` at its end.
    fn can_take(&self, next: &Self) -> bool {
        let (length, added) = (self.bytes.len(), next.bytes.len());
        (self.route, self.is_truncated) == (next.route, next.is_truncated)
            && (1..=self.stride).contains(&added)
            && length == self.len() * self.stride
            && self.len() < MAX_TRAIN_DATAGRAMS
            && length + added <= MAX_TRAIN_BYTES
    }
}

impl DatagramBatch {
    /// An empty batch. It allocates when it is first used.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a copy of `bytes` as one datagram for `peer`. For `local_ip`, see
    /// [`UdpSocket::send_from`](crate::UdpSocket::send_from).
    ///
    /// Datagrams of one size that follow each other to one peer are the cheapest to send.
    pub fn push(&mut self, bytes: impl AsRef<[u8]>, local_ip: Option<IpAddr>, peer: SocketAddr) {
        self.push_ref(DatagramRef {
            bytes: bytes.as_ref(),
            route: Route { local_ip, peer },
            is_truncated: false,
        });
    }

    /// The datagrams, in order.
    pub fn iter(&self) -> impl Iterator<Item = DatagramRef<'_>> {
        self.trains.iter().flat_map(|train| {
            train.datagrams().map(|bytes| DatagramRef {
                bytes: &self.buffer[bytes],
                route: train.route,
                is_truncated: train.is_truncated,
            })
        })
    }

    /// How many datagrams it holds.
    pub fn len(&self) -> usize {
        self.trains.iter().map(Train::len).sum()
    }

    /// Whether it holds no datagram.
    pub fn is_empty(&self) -> bool {
        self.trains.is_empty()
    }

    /// Removes every datagram, and keeps the memory.
    pub fn clear(&mut self) {
        self.trains.clear();
    }

    pub(super) fn push_ref(&mut self, datagram: DatagramRef<'_>) {
        let start = self.trains.back().map_or(0, |last| last.bytes.end);
        let bytes = start..start + datagram.bytes.len();
        if self.buffer.len() < bytes.end {
            self.buffer.resize(bytes.end, 0);
        }
        self.buffer[bytes.clone()].copy_from_slice(datagram.bytes);
        self.append(Train::single(bytes, datagram.route, datagram.is_truncated));
    }

    /// Adds a datagram that lies in the buffer, behind all the others. If the last train can take
    /// it, it is moved up to that: a copy costs far less than a trip through the network stack.
    fn append(&mut self, next: Train) {
        match self.trains.back_mut() {
            Some(last) if last.can_take(&next) => {
                let added = next.bytes.len();
                if next.bytes.start != last.bytes.end {
                    self.buffer.copy_within(next.bytes, last.bytes.end);
                }
                last.bytes.end += added;
            }
            _ => self.trains.push_back(next),
        }
    }
}

/// What one receive took from a socket.
pub(super) struct Receipt {
    pub(super) trains: usize,
    pub(super) bytes: usize,
    /// Whether every slot was used, so that the socket may well hold more.
    pub(super) is_full: bool,
}

/// Receiving.
impl DatagramBatch {
    /// Replaces the contents with what `receive` puts into the slots. It returns how many it used.
    /// Each datagram is cut to `limit`.
    pub(super) fn fill(
        &mut self,
        limit: usize,
        receive: impl FnOnce(&mut [IoSliceMut<'_>], &mut [RecvMeta]) -> io::Result<usize>,
    ) -> io::Result<Receipt> {
        self.clear();
        let slots = self.slots.max(FEWEST_SLOTS);
        let size = SLOT_ALIGNMENT + slots * SLOT_SIZE;
        if self.buffer.len() < size {
            // Unlike `resize`, this leaves the pages untouched until a datagram needs them.
            self.buffer = vec![0; size];
        }
        self.received.resize_with(slots, RecvMeta::default);
        let first_slot = self.buffer.as_ptr().addr().wrapping_neg() % SLOT_ALIGNMENT;
        let mut rooms = self.buffer[first_slot..].chunks_exact_mut(SLOT_SIZE);
        let mut rooms: [_; MOST_SLOTS] =
            array::from_fn(|_| IoSliceMut::new(rooms.next().unwrap_or_default()));
        let trains = receive(&mut rooms[..slots], &mut self.received)?;
        for slot in 0..trains {
            self.append_received(self.received[slot], first_slot + slot * SLOT_SIZE, limit);
        }
        let is_full = trains == slots;
        if is_full {
            self.slots = MOST_SLOTS.min(4 * slots);
        }
        Ok(Receipt {
            trains,
            bytes: self.received[..trains].iter().map(|it| it.len).sum(),
            is_full,
        })
    }

    fn append_received(&mut self, received: RecvMeta, start: usize, limit: usize) {
        let train = Train {
            bytes: start..start + received.len,
            stride: received.stride.max(1),
            route: Route {
                local_ip: received.dst_ip,
                peer: received.addr,
            },
            is_truncated: false,
        };
        if (2..=MAX_TRAIN_DATAGRAMS).contains(&train.len()) && train.stride <= limit {
            return self.trains.push_back(train);
        }
        for bytes in train.datagrams() {
            let kept = bytes.start..bytes.end.min(bytes.start + limit);
            self.append(Train::single(kept, train.route, bytes.len() > limit));
        }
    }
}

/// Sending.
impl DatagramBatch {
    pub(super) fn transmits(&self) -> impl Iterator<Item = Transmit<'_>> {
        self.trains.iter().map(|train| Transmit {
            bytes: &self.buffer[train.bytes.clone()],
            segment_size: (train.bytes.len() > train.stride).then_some(train.stride as u16),
            local_ip: train.route.local_ip,
            peer: train.route.peer,
        })
    }

    pub(super) fn first_peer(&self) -> Option<SocketAddr> {
        Some(self.trains.front()?.route.peer)
    }

    /// Removes the first `count` trains, and returns the count of their bytes.
    pub(super) fn remove_trains(&mut self, count: usize) -> usize {
        self.trains.drain(..count).map(|it| it.bytes.len()).sum()
    }

    /// Breaks the first train into its datagrams. Returns whether it had more than one.
    pub(super) fn split_first_train(&mut self) -> bool {
        let Some(train) = self.trains.front().filter(|it| it.len() > 1).cloned() else {
            return false;
        };
        self.trains.pop_front();
        for bytes in train.datagrams().rev() {
            let single = Train::single(bytes, train.route, train.is_truncated);
            self.trains.push_front(single);
        }
        true
    }
}

impl fmt::Debug for DatagramBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DatagramBatch")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
