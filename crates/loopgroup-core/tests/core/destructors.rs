//! Chunks whose owners panic when they are dropped.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use loopgroup_core::{Batch, BufferPool, Bytes};

const LEN: usize = 1000;

/// Its bytes are shared with the test, which can thus count the owners that are alive.
struct Bomb(Arc<[u8]>);

impl AsRef<[u8]> for Bomb {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        panic::resume_unwind(Box::new("bomb"));
    }
}

fn bombs(count: usize) -> (Batch, impl Fn() -> usize) {
    let bytes: Arc<[u8]> = [1; LEN].into();
    let batch = (0..count).map(|_| Bytes::from_owner(Bomb(bytes.clone())));
    (batch.collect(), move || Arc::strong_count(&bytes) - 1)
}

/// How many bombs went off in `action`, by its payload.
fn explosions(action: impl FnOnce()) -> usize {
    let payload = panic::catch_unwind(AssertUnwindSafe(action)).unwrap_err();
    let payloads = match payload.downcast::<Vec<Box<dyn Any + Send>>>() {
        Ok(several) => *several,
        Err(only) => vec![only],
    };
    assert!(payloads.iter().all(|it| it.downcast_ref() == Some(&"bomb")));
    payloads.len()
}

#[test]
fn an_advance_goes_all_the_way_and_then_passes_every_panic_on() {
    let (pool, (mut batch, alive)) = (BufferPool::default(), bombs(4));
    batch.push(vec![2; LEN]);
    assert_eq!(explosions(|| batch.advance(LEN + 1, &pool)), 1);
    assert_eq!((batch.len(), alive()), (4 * LEN - 1, 3));
    assert_eq!(explosions(|| batch.advance(3 * LEN, &pool)), 3);
    assert_eq!((batch.len(), alive()), (LEN - 1, 0));
    assert!(batch.slices().eq([&[2; LEN - 1]]));
}

#[test]
fn dropping_a_batch_drops_every_chunk() {
    let (batch, alive) = bombs(3);
    assert_eq!(explosions(|| drop(batch)), 3);
    assert_eq!(alive(), 0);
}

#[test]
fn several_batches_that_are_dropped_together_do_not_abort_the_process() {
    let ((first, first_alive), (second, second_alive)) = (bombs(1), bombs(2));
    assert_eq!(explosions(|| drop([first, second])), 1);
    assert_eq!(first_alive() + second_alive(), 0);
}

#[test]
fn a_pool_serves_on_after_a_batch_that_it_was_given_has_panicked() {
    let (pool, (mut batch, alive)) = (BufferPool::new(LEN), bombs(2));
    let mut buffer = pool.take();
    buffer.resize(LEN, 2);
    batch.push(buffer);
    assert_eq!(explosions(|| pool.give_batch(batch)), 2);
    assert_eq!(alive(), 0);
    assert!(pool.batch().is_empty());
    assert!(format!("{pool:?}").contains("spare: 1 "), "{pool:?}");
}

#[test]
fn a_small_chunk_is_queued_though_its_owner_panics_once_it_is_copied() {
    let mut batch = Batch::from_iter(["head"]);
    let small = Bytes::from_owner(Bomb(b"tail".as_slice().into()));
    assert_eq!(explosions(|| batch.push(small)), 1);
    assert_eq!(batch.len(), 8);
    assert_eq!(batch.slices().collect::<Vec<_>>().concat(), b"headtail");
}
