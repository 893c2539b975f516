//! The lock's protocol in two mutexes and two condition variables, as CPython has it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock::{Protocol, Tally, Usage};
use crate::process::locked;
use crate::time::{NEVER, Nanos, Window};

pub struct Gil {
    pub protocol: Protocol,
    interval: Duration,
    main: Mutex<Tally>,
    freed: Condvar,
    switch: Mutex<()>,
    switched: Condvar,
    waiting: AtomicU64,
}

impl Gil {
    pub fn new(interval: Nanos, window: Window) -> Self {
        Self {
            protocol: Protocol::default(),
            interval: Duration::from_nanos(interval),
            main: Mutex::new(Tally::new(window)),
            freed: Condvar::new(),
            switch: Mutex::new(()),
            switched: Condvar::new(),
            waiting: AtomicU64::new(0),
        }
    }

    pub fn take(&self, thread: usize, now: impl Fn() -> Nanos) {
        let mut tally = locked(&self.main);
        let waits = self.protocol.is_held();
        if waits {
            tally.began_waiting(now());
            self.waiting.store(tally.waiting(), Relaxed);
        }
        while self.protocol.is_held() {
            let ticket = self.protocol.ticket();
            let outcome;
            (tally, outcome) =
                self.freed.wait_timeout(tally, self.interval).unwrap_or_else(PoisonError::into_inner);
            if outcome.timed_out() && self.protocol.timed_out(ticket) {
                tally.requested(thread);
            }
        }
        let switch = locked(&self.switch);
        self.protocol.take(thread);
        self.switched.notify_one();
        drop(switch);
        tally.taken(thread, waits, now());
        self.waiting.store(tally.waiting(), Relaxed);
    }

    pub fn release(&self, thread: usize, now: impl Fn() -> Nanos) {
        let mut tally = locked(&self.main);
        self.protocol.release();
        self.freed.notify_one();
        tally.released(now());
        drop(tally);
        if self.protocol.drop_requested() {
            let switch = locked(&self.switch);
            if self.protocol.must_hand_over(thread) {
                drop(self.switched.wait(switch));
            }
        }
    }

    pub(super) fn waiting(&self) -> u64 {
        self.waiting.load(Relaxed)
    }

    pub(super) fn close(&self) -> Usage {
        locked(&self.main).close(NEVER)
    }
}
