use std::ops::Deref;

use bytes::{Buf, Bytes, BytesMut};

use super::BufferPool;
use super::panics::Panics;

/// Owned bytes on their way out. Every usual byte container converts into one without a copy.
///
/// A chunk made from a received [`BytesMut`] returns to the loop's pool once it is sent.
/// The bytes stay at their address when a chunk is moved.
#[derive(Clone, Debug)]
#[doc(alias = "ByteBuf")]
pub struct Chunk(Repr);

#[derive(Clone, Debug)]
enum Repr {
    // Kept apart from `Shared`, because freezing a buffer that has spare room allocates.
    Unique(BytesMut),
    Shared(Bytes),
}

impl Chunk {
    #[inline]
    pub(super) fn advance(&mut self, count: usize) {
        match &mut self.0 {
            Repr::Unique(bytes) => bytes.advance(count),
            Repr::Shared(bytes) => bytes.advance(count),
        }
    }

    #[inline]
    pub(super) fn as_unique(&mut self) -> Option<&mut BytesMut> {
        match &mut self.0 {
            Repr::Unique(bytes) => Some(bytes),
            Repr::Shared(_) => None,
        }
    }

    /// Gives the buffer behind the chunk to `pool`, unless somebody else still refers to it.
    #[inline]
    pub(super) fn recycle(self, pool: &BufferPool, panics: &mut Panics) {
        match self.0 {
            Repr::Unique(buffer) => pool.give(buffer),
            Repr::Shared(bytes) => match bytes.try_into_mut() {
                Ok(buffer) => pool.give(buffer),
                Err(bytes) => panics.catch(|| drop(bytes)),
            },
        }
    }
}

impl Deref for Chunk {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Unique(bytes) => bytes,
            Repr::Shared(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Chunk {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<BytesMut> for Chunk {
    #[inline]
    fn from(bytes: BytesMut) -> Self {
        Self(Repr::Unique(bytes))
    }
}

impl From<Chunk> for Bytes {
    fn from(chunk: Chunk) -> Self {
        match chunk.0 {
            Repr::Unique(bytes) => bytes.freeze(),
            Repr::Shared(bytes) => bytes,
        }
    }
}

impl<const N: usize> From<&'static [u8; N]> for Chunk {
    #[inline]
    fn from(bytes: &'static [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

macro_rules! shared_from {
    ($($container:ty),*) => {$(
        impl From<$container> for Chunk {
            #[inline]
            fn from(bytes: $container) -> Self {
                Self(Repr::Shared(bytes.into()))
            }
        }
    )*};
}

shared_from!(Bytes, Vec<u8>, String, &'static [u8], &'static str);
