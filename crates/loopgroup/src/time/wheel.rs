//! A loop's timers: a hierarchical wheel over nanoseconds, with exact order.
//!
//! A deadline is written in base 64. Its level is the highest digit in which it differs from the
//! cursor, and its bucket is that digit. So the first occupied bucket of the lowest occupied level
//! holds the earliest timer, and setting or cancelling one takes constant time. Equal deadlines
//! share a bucket, which keeps them in order of arrival.

use std::num::NonZeroU32;

use crate::paged_slab::PagedSlab;
use crate::time::clock::Time;

const DIGIT_BITS: u32 = 6;
const BUCKETS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
const NIL: u32 = u32::MAX;

/// Names a timer. It stays harmless after the timer has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TimerKey {
    index: u32,
    serial: NonZeroU32,
}

/// A value that may fit in a number, up to [`MAX_COMPACT`]. A timer with one that does takes half
/// the memory, and among many timers, memory is most of the cost.
pub(crate) trait Compact: Sized {
    fn into_number(self) -> Result<u32, Self>;
    fn from_number(number: u32) -> Self;
}

pub(crate) const MAX_COMPACT: u32 = IS_LARGE - 1;
const IS_LARGE: u32 = 1 << 31;

pub(crate) struct Wheel<T> {
    entries: PagedSlab<Entry>,
    large_values: PagedSlab<T>,
    buckets: Box<[[Bucket; BUCKETS]; LEVELS]>,
    /// A bit for each bucket that is not empty.
    occupied: [u64; LEVELS],
    /// No deadline in the wheel is earlier.
    cursor: u64,
    last_serial: NonZeroU32,
}

struct Entry {
    deadline: u64,
    previous: u32,
    next: u32,
    serial: NonZeroU32,
    /// The value as a number; or with `IS_LARGE`, its key in `large_values`.
    value: u32,
}

#[derive(Clone, Copy)]
struct Bucket {
    first: u32,
    last: u32,
    /// A lower bound, since a cancel does not raise it.
    earliest: u64,
}

const EMPTY: Bucket = Bucket {
    first: NIL,
    last: NIL,
    earliest: u64::MAX,
};

impl<T: Compact> Wheel<T> {
    pub(crate) fn new() -> Self {
        Self {
            entries: PagedSlab::default(),
            large_values: PagedSlab::default(),
            buckets: Box::new([[EMPTY; BUCKETS]; LEVELS]),
            occupied: [0; LEVELS],
            cursor: 0,
            last_serial: NonZeroU32::MIN,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The key that the next [`insert`](Self::insert) returns.
    #[inline]
    pub(crate) fn next_key(&self) -> TimerKey {
        TimerKey {
            index: self.entries.vacant_key(),
            serial: self.last_serial.checked_add(1).unwrap_or(NonZeroU32::MIN),
        }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, deadline: Time, value: T) -> TimerKey {
        let key = self.next_key();
        self.last_serial = key.serial;
        let value = self.store(value);
        let deadline = deadline.0.max(self.cursor);
        let previous = self.append(key.index, deadline);
        self.entries.insert(Entry {
            deadline,
            previous,
            next: NIL,
            serial: key.serial,
            value,
        });
        key
    }

    /// Returns the timer's earlier value, or `value` itself if the timer is gone.
    #[inline]
    pub(crate) fn replace(&mut self, key: TimerKey, value: T) -> Result<T, T> {
        if self.deadline(key).is_none() {
            return Err(value);
        }
        let stored = self.store(value);
        let earlier = std::mem::replace(&mut self.entries[key.index].value, stored);
        Ok(self.retrieve(earlier))
    }

    #[inline]
    pub(crate) fn deadline(&self, key: TimerKey) -> Option<Time> {
        let entry = self.entries.get(key.index)?;
        (entry.serial == key.serial).then_some(Time(entry.deadline))
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, key: TimerKey) -> Option<T> {
        self.deadline(key)?;
        Some(self.unlink(key.index))
    }

    /// No timer is due before this. One may be due later, if the earliest was cancelled.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Time {
        let first = self.first_bucket();
        first.map_or(Time::NEVER, |(level, digit)| {
            Time(self.buckets[level][digit].earliest)
        })
    }

    /// Takes out the earliest timer, if it is due at `now`.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<T> {
        loop {
            let (level, digit) = self.first_bucket()?;
            let bucket = self.buckets[level][digit];
            if bucket.earliest > now.0 {
                return None;
            }
            if level == 0 {
                return Some(self.unlink(bucket.first));
            }
            // Moving the cursor into the bucket spreads its timers over the lower levels.
            self.cursor = bucket.earliest;
            self.clear(level, digit);
            let mut index = bucket.first;
            while index != NIL {
                let next = self.entries[index].next;
                self.link(index);
                index = next;
            }
        }
    }

    /// Takes out every timer.
    pub(crate) fn take_all(&mut self) -> Vec<T> {
        *self.buckets = [[EMPTY; BUCKETS]; LEVELS];
        self.occupied = [0; LEVELS];
        let entries = std::mem::take(&mut self.entries).into_values();
        entries.map(|entry| self.retrieve(entry.value)).collect()
    }

    #[inline(always)]
    fn store(&mut self, value: T) -> u32 {
        match value.into_number() {
            Ok(number) => number,
            Err(large) => IS_LARGE | self.large_values.insert(large),
        }
    }

    #[inline(always)]
    fn retrieve(&mut self, stored: u32) -> T {
        match stored & IS_LARGE {
            0 => T::from_number(stored),
            _ => self.large_values.remove(stored & !IS_LARGE),
        }
    }

    #[inline]
    fn first_bucket(&self) -> Option<(usize, usize)> {
        if self.entries.len() == 0 {
            return None;
        }
        let level = self.occupied.iter().position(|bits| *bits != 0)?;
        Some((level, self.occupied[level].trailing_zeros() as usize))
    }

    #[inline]
    fn place_of(&self, deadline: u64) -> (usize, usize) {
        let level = ((deadline ^ self.cursor) | 1).ilog2() / DIGIT_BITS;
        let digit = (deadline >> (level * DIGIT_BITS)) as usize % BUCKETS;
        (level as usize, digit)
    }

    #[inline(always)]
    fn link(&mut self, index: u32) {
        let previous = self.append(index, self.entries[index].deadline);
        let entry = &mut self.entries[index];
        (entry.previous, entry.next) = (previous, NIL);
    }

    /// Makes `index` the last of its bucket, and returns the one before it.
    #[inline(always)]
    fn append(&mut self, index: u32, deadline: u64) -> u32 {
        let (level, digit) = self.place_of(deadline);
        self.occupied[level] |= 1 << digit;
        let bucket = &mut self.buckets[level][digit];
        bucket.earliest = bucket.earliest.min(deadline);
        let previous = std::mem::replace(&mut bucket.last, index);
        match previous {
            NIL => bucket.first = index,
            _ => self.entries[previous].next = index,
        }
        previous
    }

    #[inline(always)]
    fn unlink(&mut self, index: u32) -> T {
        let entry = self.entries.remove(index);
        let (level, digit) = self.place_of(entry.deadline);
        let bucket = &mut self.buckets[level][digit];
        match entry.previous {
            NIL => bucket.first = entry.next,
            previous => self.entries[previous].next = entry.next,
        }
        match entry.next {
            NIL => bucket.last = entry.previous,
            next => self.entries[next].previous = entry.previous,
        }
        if bucket.first == NIL {
            self.clear(level, digit);
        }
        self.retrieve(entry.value)
    }

    #[inline]
    fn clear(&mut self, level: usize, digit: usize) {
        self.buckets[level][digit] = EMPTY;
        self.occupied[level] &= !(1 << digit);
    }
}
