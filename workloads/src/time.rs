//! Time as whole nanoseconds.

/// A length of time, or an instant counted from the start of a trial.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
pub const NEVER: Nanos = Nanos::MAX;

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}

pub fn millis(time: Nanos) -> f64 {
    time as f64 / MILLISECOND as f64
}

pub fn nanos(time: std::time::Duration) -> Nanos {
    time.as_nanos() as Nanos
}

pub fn from_millis(millis: f64) -> Nanos {
    (millis * MILLISECOND as f64).round() as Nanos
}

/// The measured part of a trial, cut into equal bins of whole periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Window {
    pub start: Nanos,
    pub bin: Nanos,
    pub bins: usize,
}

impl Window {
    /// Bounds a record's memory however long the trial is.
    const MAX_BINS: u64 = 200;

    /// The shortest window of whole periods that lasts at least `duration`.
    pub fn covering(start: Nanos, duration: Nanos, period: Nanos) -> Self {
        let periods = duration.div_ceil(period).max(1);
        let periods_per_bin = periods.div_ceil(Self::MAX_BINS);
        Self { start, bin: periods_per_bin * period, bins: periods.div_ceil(periods_per_bin) as usize }
    }

    /// The shortest that also holds whole cycles of a load. It is then whole periods to within a hundredth.
    pub fn covering_cycles(start: Nanos, duration: Nanos, period: Nanos, cycle: Nanos) -> Self {
        let plain = Self::covering(start, duration, period);
        // One cycle more or less makes no difference among so many.
        if plain.length() / cycle.max(1) >= 200 {
            return plain;
        }
        let mut length = duration.next_multiple_of(cycle);
        while (length % period).min(period - length % period) > length / 100 {
            length += cycle;
        }
        let bins = ((length + period / 2) / period).clamp(1, Self::MAX_BINS);
        Self { start, bin: length / bins, bins: bins as usize }
    }

    pub fn length(&self) -> Nanos {
        self.bin * self.bins as u64
    }

    pub fn end(&self) -> Nanos {
        self.start + self.length()
    }

    pub fn bin_of(&self, instant: Nanos) -> Option<usize> {
        (self.start..self.end()).contains(&instant).then(|| ((instant - self.start) / self.bin) as usize)
    }

    /// How much of `from..to` lies inside the window.
    #[inline]
    pub fn overlap(&self, from: Nanos, to: Nanos) -> Nanos {
        to.min(self.end()).saturating_sub(from.max(self.start))
    }
}
