//! Small reads of many streams that share a buffer, where the kernel can do that.

use std::io::Write;
use std::net::Shutdown;

use crate::support::{KIB, Rig, numbered, on_each_generation};

#[test]
fn a_small_message_comes_in_one_read_that_pins_little_wherever_it_lands() {
    const ROUNDS: usize = 300;
    on_each_generation(|provider| {
        let mut rig = Rig::open(&provider);
        let links = rig.links(1);
        // Its length divides no buffer's, so some messages cross from one buffer into the next.
        let message = numbered(777);
        (0..ROUNDS).for_each(|_| rig.receive_on_all(&links, &message));
        let record = &rig[links[0].token];
        assert_eq!((record.reads, record.capacity), (ROUNDS, ROUNDS * KIB));
    });
}

#[test]
fn streams_get_their_own_bytes_while_others_end_grow_and_overflow_the_queue() {
    let sizes = [1, 777, 3 * KIB, 60, 9 * KIB, 5, 40 * KIB, 2000, 7];
    on_each_generation(|provider| {
        let mut rig = Rig::open(&provider.submission_entries(8).completion_entries(8));
        let links = rig.links(40);
        let mut expected = vec![Vec::new(); links.len()];
        for round in 0..30 {
            let ending = rig.link();
            for (id, link) in links.iter().enumerate() {
                let message = vec![(id + 7 * round) as u8; sizes[(id + round) % sizes.len()]];
                (&link.peer).write_all(&message).unwrap();
                expected[id].extend(message);
                if id == round {
                    ending.peer.shutdown(Shutdown::Write).unwrap();
                }
            }
            let streams = || links.iter().zip(&expected);
            rig.until(|rig| {
                streams().all(|(it, bytes)| rig[it.token].received.len() >= bytes.len())
            });
            assert!(streams().all(|(it, bytes)| rig[it.token].received == *bytes));
        }
    });
}
