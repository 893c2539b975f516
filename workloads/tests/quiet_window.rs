//! The threads' programs allocate nothing once a trial has begun.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use throttlelab_workloads::time::{SECOND, Window};
use throttlelab_workloads::{Arrivals, Class, Kind, Plan, Pool, Process, Record, Workload};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only counts, and leaves the memory to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_queue_that_nobody_asked_for_fills_without_allocating() {
    let pool = Pool {
        arrivals: Arrivals::Open { rate: 1000.0, batch: 1, poisson: false },
        classes: vec![Class { share: 0.5, compute: 0, wait: 0, threads: 1 }],
        separate_pools: true,
        ..Pool::default()
    };
    let workload = Workload { threads: 1, compute: 0, ..Workload::of(Kind::Pool(pool)) };
    let window = Window { start: 0, bin: 10 * SECOND, bins: 1 };
    let plan = Plan::of(workload, window, vec![0]);
    let ((process, mut actors), mut record) = (Process::new(&plan, 0), Record::new(&plan));
    let before = ALLOCATIONS.get();
    // Only the acceptor runs, so all that is due by then is queued.
    actors.last_mut().unwrap().next(&process, 5 * SECOND, &mut record);
    assert_eq!((ALLOCATIONS.get(), record.offered), (before, 5000));
}
