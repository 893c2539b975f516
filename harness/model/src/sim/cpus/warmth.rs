//! A CPU that has idled works more slowly for a while: its caches are empty and its clock is slow.

use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, Nanos};

/// For about this long an idle CPU polls or dozes; then it sleeps deeply.
pub const BRIEF_IDLE: Nanos = 200 * MICROSECOND;
/// How much work warms a cold CPU up.
const WARMING: Nanos = MILLISECOND;
/// How long a CPU idles until it is wholly cold.
const COOLING: Nanos = 10 * MILLISECOND;

#[derive(Clone, Default)]
pub struct Warmth {
    last_idle: Nanos,
    /// How much more work is slow, and what all of [`WARMING`] would take on top.
    cold_work: Nanos,
    slowdown: Nanos,
}

impl Warmth {
    /// `cold` is what warming up costs a wholly cold CPU.
    #[inline]
    pub fn cool(&mut self, idle: Nanos, cold: Nanos) {
        self.last_idle = idle;
        if idle >= BRIEF_IDLE {
            // Along a parabola, since most of the cooling comes early.
            let left = COOLING.saturating_sub(idle);
            let slowdown = cold - cold * left / COOLING * left / COOLING;
            self.slowdown = slowdown.max(self.slowdown * self.cold_work / WARMING);
            self.cold_work = WARMING;
        }
    }

    pub fn woke_cold(&self) -> bool {
        self.last_idle >= COOLING
    }

    #[inline]
    pub fn time_for(&self, work: Nanos) -> Nanos {
        work.saturating_add(work.min(self.cold_work) * self.slowdown / WARMING)
    }

    /// How much of this work gets done in this time, which warms the CPU.
    #[inline]
    pub fn do_work(&mut self, work: Nanos, time: Nanos) -> Nanos {
        if self.cold_work == 0 {
            return work.min(time);
        }
        let until_warm = self.time_for(self.cold_work);
        let done = if time >= self.time_for(work) {
            work
        } else if time >= until_warm {
            time - (until_warm - self.cold_work)
        } else {
            time * WARMING / (WARMING + self.slowdown)
        };
        self.cold_work = self.cold_work.saturating_sub(done);
        done
    }
}
