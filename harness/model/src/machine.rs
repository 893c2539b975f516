//! What the model knows about a host.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, Nanos};

/// A kernel release, which decides the rules that differ between generations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kernel(pub u32, pub u32);

impl Kernel {
    /// From 6.5 each group's periods start at a random offset. Before, all groups' were in step.
    pub fn offsets_periods(self) -> bool {
        self >= Kernel(6, 5)
    }

    /// From 6.6 EEVDF picks the next thread. Before, it is CFS.
    pub(crate) fn has_eevdf(self) -> bool {
        self >= Kernel(6, 6)
    }

    /// From 6.12 a sleeper that is ahead stays queued until the others catch up.
    pub(crate) fn delays_dequeue(self) -> bool {
        self >= Kernel(6, 12)
    }

    /// From 6.18 a task on a throttled CPU finishes its kernel work before it stops.
    pub(crate) fn throttles_tasks(self) -> bool {
        self >= Kernel(6, 18)
    }

    /// From 6.19 a thread that yields gives up the rest of its turn.
    pub(crate) fn yield_forfeits(self) -> bool {
        self >= Kernel(6, 19)
    }

    /// From 7.3 all groups' threads are in one queue, and a group's weight counts once for each CPU that it could keep busy.
    pub(crate) fn has_flat_queues(self) -> bool {
        self >= Kernel(7, 3)
    }

    /// From 7.1 `HRTICK` is on by default.
    pub fn has_hrtick(self) -> bool {
        self >= Kernel(7, 1)
    }

    /// From 7.2 a wake-up draws 1 ns and not a slice.
    pub(crate) fn draws_lazily(self) -> bool {
        self >= Kernel(7, 2)
    }
}

impl FromStr for Kernel {
    type Err = std::num::ParseIntError;

    /// Reads the first two numbers of a release such as `6.12.9-amd64`.
    fn from_str(release: &str) -> Result<Self, Self::Err> {
        let mut numbers = release.split(|c: char| !c.is_ascii_digit());
        Ok(Self(numbers.next().unwrap_or("").parse()?, numbers.next().unwrap_or("").parse()?))
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// What the host charges for the operations around the work itself. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Costs {
    /// CPU time of switching from one thread to another.
    pub switch: Nanos,
    /// What a sleep in a futex costs on top: at a barrier, a queue or the lock.
    pub futex: Nanos,
    /// CPU time that a thread pays on top when it wakes on an idle CPU.
    pub idle_exit: Nanos,
    /// What the first millisecond of work takes on top, once the CPU has been idle for 10 ms or more.
    pub cold: Nanos,
    /// Time, not charged, from a wake-up until an idle CPU runs the thread.
    pub wake_latency: Nanos,
    /// The part of `idle_exit` and `wake_latency` that applies when the CPU was idle only briefly, 0 to 1.
    pub brief_idle: f64,
    /// CPU time of waking a thread on another CPU.
    pub wake: Nanos,
    /// CPU time of arming and cancelling the timer of a sleep.
    pub timer: Nanos,
    /// CPU time of one send or receive on a socket.
    pub socket: Nanos,
    /// CPU time of starting and ending a thread.
    pub spawn: Nanos,
    /// CPU time of taking and finishing one request.
    pub request: Nanos,
    /// What a request costs on top while other CPUs use the same queue.
    pub contention: Nanos,
    /// How often the thread that asked for the lock is still awake when the holder signals, and so
    /// gets it ahead of longer waiters, 0 to 1.
    pub requester_wins: f64,
    /// Resident bytes of a worker process, and of each thread in it.
    pub process_memory: u64,
    pub thread_memory: u64,
    /// Address space of a worker process, without its threads' stacks.
    pub process_reserved: u64,
    /// Only a run with a `working_set` times it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misses: Option<Misses>,
}

impl Costs {
    /// The part of `switch` that is making a thread runnable. Its waker pays that, and so gets ahead in virtual time.
    pub(crate) fn enqueuing(&self) -> Nanos {
        self.switch * 2 / 5
    }
}

impl Default for Costs {
    /// Round figures for a current x86 virtual machine.
    fn default() -> Self {
        Self {
            switch: 3_000,
            futex: 500,
            cold: 10_000,
            idle_exit: 10_000,
            wake_latency: 7_000,
            brief_idle: 0.7,
            wake: 1_000,
            timer: 1_000,
            socket: 1_000,
            spawn: 25_000,
            request: 150,
            contention: 100,
            requester_wins: 0.95,

            process_memory: 5 << 20,
            thread_memory: 12 << 10,
            process_reserved: 24 << 20,
            misses: None,
        }
    }
}

/// How much slower work gets with the memory that a CPU goes through before it comes back to a line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Misses {
    /// Nanoseconds of work for each line visited.
    pub work_per_line: f32,
    /// Nanoseconds on top for each line, at [`Misses::SIZES`].
    pub extra: [f32; Misses::SIZES.len()],
}

impl Misses {
    pub const SIZES: [usize; 13] = {
        let (mut sizes, mut index) = ([32 << 10; 13], 0);
        while index < sizes.len() {
            sizes[index] <<= index;
            index += 1;
        }
        sizes
    };

    /// Between two sizes it follows a straight line in their logarithm.
    pub(crate) fn extra_at(&self, bytes: f64) -> f64 {
        let place = (bytes / Self::SIZES[0] as f64).log2().clamp(0.0, (Self::SIZES.len() - 1) as f64);
        let (below, above) = (self.extra[place.floor() as usize], self.extra[place.ceil() as usize]);
        f64::from(below) + f64::from(above - below) * place.fract()
    }
}

impl Default for Misses {
    /// Round figures for 1 MiB of cache in each core, and 8 MiB of a shared one.
    fn default() -> Self {
        let extra = [0.0, 0.0, 0.0, 0.0, 0.0, 2.0, 8.0, 12.0, 30.0, 80.0, 100.0, 110.0, 120.0];
        Self { work_per_line: 6.0, extra }
    }
}

/// The host parameters of a prediction. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub kernel: Kernel,
    /// CPUs online, which sets the length of a turn whatever the cpuset is.
    pub online_cpus: usize,
    pub tick: Nanos,
    /// `sched_cfs_bandwidth_slice_us`.
    pub slice: Nanos,
    /// Whether a timer of its own ends a turn on a shared CPU, and not the next tick.
    pub hrtick: bool,
    pub costs: Costs,
}

impl Machine {
    pub const DEFAULT_TICK: Nanos = 4 * MILLISECOND;
    pub const DEFAULT_SLICE: Nanos = 5 * MILLISECOND;

    /// How long a thread keeps a shared CPU: EEVDF's base slice, or CFS's least granularity.
    pub fn turn(&self) -> Nanos {
        let base = if self.kernel >= Kernel(6, 15) { 700 } else { 750 } * MICROSECOND;
        base * (1 + u64::from(self.online_cpus.clamp(1, 8).ilog2()))
    }
}
