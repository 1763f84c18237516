//! A slab that gives back the memory of a burst, even if some of its values stay.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::{Index, IndexMut};

const PAGE_LEN: usize = 1024;
/// These first pages stay when they are empty, so that ordinary work never allocates.
const KEPT_PAGES: usize = 8;

pub(crate) struct PagedSlab<T> {
    pages: Vec<Page<T>>,
    /// The pages that are not full. The lowest is filled first, so that the others can drain.
    with_room: BinaryHeap<Reverse<usize>>,
    len: usize,
}

/// Not a `slab::Slab`, whose calls are not inlined, and so copy each value through the stack.
struct Page<T> {
    places: Vec<Place<T>>,
    /// The first vacant place, or the count of places.
    vacant: usize,
    len: usize,
}

enum Place<T> {
    /// With the next vacant place.
    Vacant(u32),
    Taken(T),
}

impl<T> Page<T> {
    const EMPTY: Self = Self {
        places: Vec::new(),
        vacant: 0,
        len: 0,
    };

    #[cold]
    fn grow(&mut self, number: usize) {
        // The first page grows by steps, since most loops never fill it.
        let more = if number == 0 {
            self.places.len().max(4)
        } else {
            PAGE_LEN
        };
        self.places.reserve_exact(more);
    }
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
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The key that the next [`insert`](Self::insert) returns.
    #[inline(always)]
    pub(crate) fn vacant_key(&self) -> u32 {
        match self.with_room.peek() {
            Some(&Reverse(page)) => key_of(page, self.pages[page].vacant),
            None => key_of(self.pages.len(), 0),
        }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, value: T) -> u32 {
        let number = match self.with_room.peek() {
            Some(&Reverse(number)) => number,
            None => self.add_page(),
        };
        let page = &mut self.pages[number];
        let offset = page.vacant;
        if offset == page.places.len() {
            if offset == page.places.capacity() {
                page.grow(number);
            }
            page.places.push(Place::Vacant(offset as u32 + 1));
        }
        let Place::Vacant(next) = mem::replace(&mut page.places[offset], Place::Taken(value))
        else {
            unreachable!("only vacant places are linked");
        };
        page.vacant = next as usize;
        page.len += 1;
        if page.len == PAGE_LEN {
            self.with_room.pop();
        }
        self.len += 1;
        key_of(number, offset)
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        self.with_room.push(Reverse(self.pages.len()));
        self.pages.push(Page::EMPTY);
        self.pages.len() - 1
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: u32) -> Option<&T> {
        let (number, offset) = place_of(key);
        match self.pages.get(number)?.places.get(offset)? {
            Place::Taken(value) => Some(value),
            Place::Vacant(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        let (number, offset) = place_of(key);
        match self.pages.get_mut(number)?.places.get_mut(offset)? {
            Place::Taken(value) => Some(value),
            Place::Vacant(_) => None,
        }
    }

    /// It panics if `key` is vacant.
    #[inline(always)]
    pub(crate) fn remove(&mut self, key: u32) -> T {
        let (number, offset) = place_of(key);
        let page = &mut self.pages[number];
        let vacant = Place::Vacant(page.vacant as u32);
        let Place::Taken(value) = mem::replace(&mut page.places[offset], vacant) else {
            panic!("a vacant key was removed");
        };
        page.vacant = offset;
        page.len -= 1;
        if page.len == PAGE_LEN - 1 {
            self.with_room.push(Reverse(number));
        } else if page.len == 0 && number >= KEPT_PAGES {
            *page = Page::EMPTY;
        }
        self.len -= 1;
        value
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        let places = self.pages.into_iter().flat_map(|page| page.places);
        places.filter_map(|place| match place {
            Place::Taken(value) => Some(value),
            Place::Vacant(_) => None,
        })
    }
}

#[inline(always)]
fn key_of(page: usize, offset: usize) -> u32 {
    (page * PAGE_LEN + offset) as u32
}

#[inline(always)]
fn place_of(key: u32) -> (usize, usize) {
    (key as usize / PAGE_LEN, key as usize % PAGE_LEN)
}

impl<T> Index<u32> for PagedSlab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: u32) -> &T {
        self.get(key).expect("the key is taken")
    }
}

impl<T> IndexMut<u32> for PagedSlab<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: u32) -> &mut T {
        self.get_mut(key).expect("the key is taken")
    }
}
