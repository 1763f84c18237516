use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use loopgroup_core::Task;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: Every call goes to `System` unchanged, and the counter does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: The caller keeps the contract, which is the same for `System`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

fn allocations_to_run<T: Send + 'static>(captured: T) -> usize {
    let before = ALLOCATIONS.get();
    black_box(Task::new(move || drop(black_box(captured)))).run();
    ALLOCATIONS.get() - before
}

/// An inline task and a boxed one. Each holds a clone of `witness`, and calls `body`.
fn both_kinds(witness: &Arc<()>, body: fn()) -> [Task; 2] {
    let small = witness.clone();
    let large = (witness.clone(), [0_usize; 32]);
    [
        Task::new(move || {
            let _held = small;
            body();
        }),
        Task::new(move || {
            let _held = black_box(large);
            body();
        }),
    ]
}

#[test]
fn a_closure_of_up_to_six_words_needs_no_allocation() {
    assert_eq!(allocations_to_run(()), 0);
    assert_eq!(allocations_to_run([1_usize; 6]), 0);
    assert_eq!(allocations_to_run([1_usize; 7]), 1);
}

#[test]
fn an_over_aligned_capture_keeps_its_alignment_and_value() {
    #[repr(align(32))]
    struct Aligned(u8);
    let (sender, receiver) = mpsc::channel();
    let value = Aligned(9);
    Task::new(move || {
        let value = &value;
        sender
            .send((std::ptr::from_ref(value).addr() % 32, value.0))
            .unwrap();
    })
    .run();
    assert_eq!(receiver.try_recv(), Ok((0, 9)));
    assert_eq!(allocations_to_run(Aligned(0)), 1);
}

#[test]
fn running_drops_the_captures_once() {
    let witness = Arc::new(());
    both_kinds(&witness, || ()).into_iter().for_each(Task::run);
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn dropping_drops_the_captures_and_runs_nothing() {
    let witness = Arc::new(());
    let tasks = both_kinds(&witness, || panic!("a dropped task ran"));
    assert_eq!(Arc::strong_count(&witness), 3);
    drop(tasks);
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn a_panic_reaches_the_caller_and_drops_the_captures_once() {
    let witness = Arc::new(());
    for task in both_kinds(&witness, || panic!("from the task")) {
        let panic = panic::catch_unwind(AssertUnwindSafe(|| task.run())).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"from the task"));
    }
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn a_capture_that_panics_on_drop_does_not_leak_the_others() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("from a destructor");
        }
    }
    let witness = Arc::new(());
    let captures = (Bomb, witness.clone());
    let task = Task::new(move || drop(captures));
    assert!(panic::catch_unwind(AssertUnwindSafe(|| drop(task))).is_err());
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn a_task_runs_on_the_thread_that_it_was_sent_to() {
    let (sender, receiver) = mpsc::channel();
    let text = String::from("moved");
    let task = Task::new(move || sender.send((text, thread::current().id())).unwrap());
    let runner = thread::spawn(|| task.run());
    assert_eq!(
        receiver.recv(),
        Ok(("moved".to_owned(), runner.thread().id()))
    );
    runner.join().unwrap();
}

#[test]
fn the_origin_is_the_line_that_made_the_task() {
    let large = [0_usize; 32];
    let small = (Task::new(|| ()), line!());
    let boxed = (Task::new(move || _ = black_box(large)), line!());
    for (task, line) in [small, boxed] {
        assert_eq!(
            (task.origin().file(), task.origin().line()),
            (file!(), line)
        );
    }
}

#[test]
fn a_priority_and_a_closure_of_any_size_leave_each_other_intact() {
    fn check<const WORDS: usize>() {
        let (words, sum) = ([usize::MAX; WORDS], Arc::new(Mutex::new(0)));
        let work = |sum: Arc<Mutex<u32>>| {
            move || *sum.lock().unwrap() += words.iter().map(|it| it.count_ones()).sum::<u32>()
        };
        assert_eq!(Task::new(work(sum.clone())).priority(), 0);
        let tasks = [i32::MIN, 7].map(|priority| Task::with_priority(priority, work(sum.clone())));
        assert_eq!(tasks.each_ref().map(Task::priority), [i32::MIN, 7]);
        let [ran, dropped] = tasks;
        ran.run();
        drop(dropped);
        let sum = Arc::into_inner(sum).expect("a closure was leaked");
        assert_eq!(sum.into_inner().unwrap(), WORDS as u32 * usize::BITS);
    }
    check::<0>();
    check::<4>();
    check::<5>();
    check::<6>();
}
