//! The unit of work: a count of iterations. Spinning until a deadline would count stalls as work.

use std::hint::black_box;

use super::clock;
use crate::lock::Protocol;
use crate::time::{Nanos, SECOND};

/// About 25 ns: short, because how soon the holder sees a drop request decides who gets the lock.
const STEPS_PER_ITERATION: usize = 16;

/// One chain of dependent operations, whose speed hardly depends on caches or a sibling thread.
#[inline(always)]
pub fn iteration(mut state: u64) -> u64 {
    for _ in 0..STEPS_PER_ITERATION {
        state = (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    }
    state
}

/// Does up to `iterations`, stopping at a drop request, and returns how many it did.
#[inline(never)]
pub fn run(iterations: u64, lock: &Protocol) -> u64 {
    let (mut state, mut done) = (black_box(1), 0);
    while done < iterations && !lock.drop_requested() {
        state = iteration(state);
        done += 1;
    }
    black_box(state);
    done
}

/// Iterations a second on the calling thread: the median of samples that take `length` in all.
pub fn calibrate(length: Nanos) -> f64 {
    // Each sample spans a scheduler tick or so, since real work pays for those too.
    const SAMPLE: u64 = 200_000;
    let (idle_lock, end) = (Protocol::default(), clock::now() + length);
    let mut times = Vec::new();
    while times.is_empty() || clock::now() < end {
        let start = clock::now();
        run(SAMPLE, &idle_lock);
        times.push(clock::now() - start);
    }
    times.sort_unstable();
    (SAMPLE * SECOND) as f64 / times[times.len() / 2] as f64
}
