#![cfg(unix)]

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

use loopgroup_core::{BufferPool, BulkReads, BytesMut, Source};

const SIZE: usize = 1024;

struct Reader {
    bulk: BulkReads,
    pool: BufferPool,
    ours: Source,
    peer: UnixStream,
}

impl Reader {
    fn new() -> Self {
        let (ours, peer) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let mut bulk = BulkReads::default();
        assert!(!bulk.is_on());
        bulk.start();
        let (pool, ours) = (BufferPool::new(SIZE), Source::new(ours));
        Self {
            bulk,
            pool,
            ours,
            peer,
        }
    }

    fn read_after(&mut self, written: usize) -> BytesMut {
        self.peer.write_all(&vec![7; written]).unwrap();
        self.bulk.read(&self.ours, &self.pool).unwrap()
    }

    fn spare_large_buffers(&self, count: usize) -> bool {
        format!("{:?}", self.pool).contains(&format!("large: {count},"))
    }
}

#[test]
fn a_bulk_read_takes_four_buffers_worth_and_its_buffer_comes_back() {
    let mut reader = Reader::new();
    let first = reader.read_after(5 * SIZE);
    assert_eq!(first, [7; 4 * SIZE][..]);
    let address = first.as_ptr();
    reader.pool.give(first);
    assert!(reader.spare_large_buffers(1));
    let second = reader.read_after(0);
    assert_eq!(
        (second.as_ptr(), second.len(), second.capacity()),
        (address, SIZE, 4 * SIZE)
    );
}

#[test]
fn a_large_buffer_that_was_cut_into_frames_comes_back_with_the_last() {
    let mut reader = Reader::new();
    let mut rest = reader.read_after(2 * SIZE);
    reader.pool.give(rest.split_to(SIZE));
    assert!(reader.spare_large_buffers(0));
    reader.pool.give(rest);
    assert!(reader.spare_large_buffers(1));
    assert_eq!(reader.read_after(4 * SIZE).len(), 4 * SIZE);
}

#[test]
fn a_short_read_pins_no_large_buffer() {
    let mut reader = Reader::new();
    for (len, capacity) in [(1, 64), (SIZE - 1, SIZE)] {
        let bytes = reader.read_after(len);
        assert_eq!(
            (&bytes[..], bytes.capacity()),
            (&vec![7; len][..], capacity)
        );
        assert!(reader.spare_large_buffers(1));
    }
    let error = reader.bulk.read(&reader.ours, &reader.pool).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
    assert!(reader.spare_large_buffers(1));
}

#[test]
fn only_four_short_reads_in_a_row_end_it() {
    let mut reader = Reader::new();
    for len in [1, 1, 1, SIZE, 1, 1, 1, 1] {
        assert!(reader.bulk.is_on());
        assert_eq!(reader.read_after(len).len(), len);
    }
    assert!(!reader.bulk.is_on());
}

#[test]
fn reads_grow_once_more_after_two_full_ones_until_one_is_short() {
    const HUGE: usize = 16 * SIZE - SIZE / 16;
    let mut reader = Reader::new();
    assert_eq!(reader.read_after(8 * SIZE + 2 * HUGE + 1).len(), 4 * SIZE);
    assert_eq!(reader.read_after(0).len(), 4 * SIZE);
    let first = reader.read_after(0);
    let address = first.as_ptr();
    reader.pool.give(first);
    let second = reader.read_after(0);
    assert_eq!((second.as_ptr(), second.len()), (address, HUGE));
    assert_eq!(reader.read_after(0).capacity(), 64);
    assert_eq!(reader.read_after(HUGE).len(), 4 * SIZE);
}
