//! A slab that gives back the memory of a burst, even if some of its values stay.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Index, IndexMut};

use slab::Slab;

const PAGE_LEN: usize = 1024;
/// These first pages stay when they are empty, so that ordinary work never allocates.
const KEPT_PAGES: usize = 8;

pub(crate) struct PagedSlab<T> {
    pages: Vec<Slab<T>>,
    /// The pages that are not full. The lowest is filled first, so that the others can drain.
    with_room: BinaryHeap<Reverse<usize>>,
    len: usize,
}

impl<T> Default for PagedSlab<T> {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            with_room: BinaryHeap::new(),
            len: 0,
        }
    }
}

impl<T> PagedSlab<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The key that the next [`insert`](Self::insert) returns.
    #[inline]
    pub(crate) fn vacant_key(&self) -> u32 {
        match self.with_room.peek() {
            Some(&Reverse(page)) => key_of(page, self.pages[page].vacant_key()),
            None => key_of(self.pages.len(), 0),
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> u32 {
        let number = match self.with_room.peek() {
            Some(&Reverse(number)) => number,
            None => self.add_page(),
        };
        let page = &mut self.pages[number];
        // The first page grows by steps, since most loops never fill it.
        if page.capacity() == 0 && number > 0 {
            page.reserve_exact(PAGE_LEN);
        }
        let offset = page.insert(value);
        if page.len() == PAGE_LEN {
            self.with_room.pop();
        }
        self.len += 1;
        key_of(number, offset)
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        self.with_room.push(Reverse(self.pages.len()));
        self.pages.push(Slab::new());
        self.pages.len() - 1
    }

    #[inline]
    pub(crate) fn get(&self, key: u32) -> Option<&T> {
        let (number, offset) = place_of(key);
        self.pages.get(number)?.get(offset)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        let (number, offset) = place_of(key);
        self.pages.get_mut(number)?.get_mut(offset)
    }

    /// It panics if `key` is vacant.
    #[inline]
    pub(crate) fn remove(&mut self, key: u32) -> T {
        let (number, offset) = place_of(key);
        let page = &mut self.pages[number];
        let value = page.remove(offset);
        if page.len() == PAGE_LEN - 1 {
            self.with_room.push(Reverse(number));
        } else if page.is_empty() && number >= KEPT_PAGES {
            *page = Slab::new();
        }
        self.len -= 1;
        value
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.pages.into_iter().flatten().map(|(_, value)| value)
    }
}

#[inline]
fn key_of(page: usize, offset: usize) -> u32 {
    (page * PAGE_LEN + offset) as u32
}

#[inline]
fn place_of(key: u32) -> (usize, usize) {
    (key as usize / PAGE_LEN, key as usize % PAGE_LEN)
}

impl<T> Index<u32> for PagedSlab<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: u32) -> &T {
        let (number, offset) = place_of(key);
        &self.pages[number][offset]
    }
}

impl<T> IndexMut<u32> for PagedSlab<T> {
    #[inline]
    fn index_mut(&mut self, key: u32) -> &mut T {
        let (number, offset) = place_of(key);
        &mut self.pages[number][offset]
    }
}
