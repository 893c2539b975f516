//! What the work unit and the lock cost.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use criterion::{Criterion, criterion_group, criterion_main};
use throttlelab_workloads::lock::Protocol;
use throttlelab_workloads::native::{Gil, clock, work};
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, NEVER, Window};
use throttlelab_workloads::{ActorProgress, Kind, Plan, Record, Workload};

const WINDOW: Window = Window { start: 0, bin: NEVER / 2, bins: 1 };
/// About the 25 µs that a worker computes between two readings of the clock.
const CHUNK: u64 = 1200;

fn work_unit(criterion: &mut Criterion) {
    criterion.bench_function("work/bare loop", |bench| {
        bench.iter(|| (0..black_box(CHUNK)).fold(black_box(1), |state, _| work::iteration(state)));
    });
    criterion.bench_function("work/with the lock's check and counting", |bench| {
        let workload = Workload { threads: 1, ..Workload::of(Kind::SPIN) };
        let plan = Plan::of(workload, WINDOW, vec![0]);
        let (record, mut progress, lock) =
            (std::sync::Mutex::new(Record::new(&plan)), ActorProgress::new(0, 0), Protocol::default());

        bench.iter(|| {
            work::run(CHUNK, &lock);
            let now = clock::now();

            record.lock().unwrap().worked(&mut progress, 25 * MICROSECOND, now, 0, 0);
        });
    });
}

fn lock(criterion: &mut Criterion) {
    criterion.bench_function("lock/drop and take, alone", |bench| {
        let gil = Gil::new(5 * MILLISECOND, WINDOW);
        gil.take(0, clock::now);
        bench.iter(|| {
            gil.release(0, clock::now);
            gil.take(0, clock::now);
        });
    });
    criterion.bench_function("lock/two forced hand-overs at a 1 µs interval", |bench| {
        let (gil, done) = (Gil::new(MICROSECOND, WINDOW), AtomicBool::new(false));
        let turn = |thread| {
            gil.take(thread, clock::now);
            while !gil.protocol.drop_requested() && !done.load(Relaxed) {}
            gil.release(thread, clock::now);
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    turn(1);
                }
            });
            bench.iter(|| turn(0));
            done.store(true, Relaxed);
        });
    });
}

criterion_group!(benches, work_unit, lock);
criterion_main!(benches);
