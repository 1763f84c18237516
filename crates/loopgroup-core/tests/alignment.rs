//! It has a process to itself, since where a block lands depends on the state of the heap.

#![cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]

use loopgroup_core::BufferPool;

#[test]
fn receive_buffers_start_on_a_cache_line_also_when_they_come_back() {
    let pool = BufferPool::default();
    for _ in 0..2 {
        for mut buffer in [(); 16].map(|()| pool.take()) {
            assert_eq!(buffer.capacity(), pool.buffer_size());
            assert_eq!(buffer.as_ptr().addr() % 64, 0);
            buffer.resize(10_000, 7);
            pool.give(buffer);
        }
        assert!(format!("{pool:?}").contains("spare: 16 "), "{pool:?}");
    }
}
