//! What happens next: one pending event for each CPU, and any number of timers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use throttlelab_workloads::time::{NEVER, Nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// The end of the window's warm-up or of one of its bins.
    Bin,
    Period,
    Slack,
    ChangeQuota,
    Balance,
    /// A thread's sleep, void unless the stamp is still the thread's.
    Sleep {
        thread: u32,
        stamp: u32,
    },
    Task {
        process: u32,
        id: u32,
    },
}

pub enum Event {
    Cpu(usize),
    Timer(Timer),
}

pub struct Agenda {
    /// A tournament over the CPUs: each node holds the earlier of its children, and the root is 1.
    tournament: Vec<(Nanos, u32)>,
    timers: BinaryHeap<Reverse<(Nanos, Timer)>>,
}

impl Agenda {
    pub fn new(cpus: usize) -> Self {
        Self { tournament: vec![(NEVER, 0); 2 * cpus.next_power_of_two()], timers: BinaryHeap::new() }
    }

    #[inline]
    pub fn set_cpu(&mut self, cpu: usize, at: Nanos) {
        let mut node = self.tournament.len() / 2 + cpu;
        let mut winner = (at, cpu as u32);
        self.tournament[node] = winner;
        while node > 1 {
            let rival = self.tournament[node ^ 1];
            winner = if rival.0 < winner.0 { rival } else { winner };
            node /= 2;
            self.tournament[node] = winner;
        }
    }

    pub fn add(&mut self, at: Nanos, timer: Timer) {
        self.timers.push(Reverse((at, timer)));
    }

    /// A CPU's event stays until it is set again.
    #[inline]
    pub fn next(&mut self) -> (Nanos, Event) {
        let (at, cpu) = self.tournament[1];
        match self.timers.peek() {
            Some(&Reverse((due, timer))) if due <= at => {
                self.timers.pop();
                (due, Event::Timer(timer))
            }
            _ => (at, Event::Cpu(cpu as usize)),
        }
    }
}
