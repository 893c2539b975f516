//! A few periods of one point, thread by thread. Times are microseconds from the picture's start.

use serde::{Deserialize, Serialize};

/// A line of `timelines.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub experiment: usize,
    pub point: usize,
    pub length_us: u64,
    /// Where the point is resized within the picture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_changes_us: Option<u64>,
    /// `None` in a prediction.
    pub measured: Option<Track>,
    pub simulated: Track,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Track {
    /// When the quota was refilled; empty without a limit. When measured, one boundary is seen
    /// by polling `nr_periods` during the warm-up, and the others follow from the period.
    pub period_boundaries_us: Vec<u64>,
    /// At most the first 16 threads.
    pub lanes: Vec<Lane>,
    /// How many threads there were in all.
    pub threads: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub name: String,
    /// In order, without overlap.
    pub spans: Vec<Span>,
    /// When this thread held its process's lock, whether running or not.
    pub holds_lock_us: Vec<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from_us: u64,
    pub to_us: u64,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Observed: computing on this CPU.
    Running(usize),
    /// Inferred from a gap in the thread's own clock readings: throttled, or waiting for a CPU.
    Stalled,
    /// Observed: from asking for the lock until having it.
    LockWait,
    /// Observed: asleep, or waiting for a request, a socket or a slot.
    Blocked,
    /// Observed: waiting at a barrier, by its policy.
    Barrier,
}
