//! Taking a recording of a live group. The caller does the waiting between samples.

use std::io::Write;

use anyhow::{Context, Result};
use throttlelab_cgroup::{Counters, Observed};
use throttlelab_workloads::native::clock;
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, Nanos, SECOND, nanos};

use super::thread_clocks::{ThreadClock, ThreadClocks};
use crate::store::recording::{Header, RecordingWriter, RequestLog, Sample, VERSION};

/// The kernel books a running thread's time only at its ticks, which are commonly this far apart.
pub const FINEST: Nanos = 4 * MILLISECOND;

pub struct Recorder<W> {
    group: Observed,
    /// The ancestor whose quota binds, where the group's own counters do not show its stalls.
    limiting: Option<Observed>,
    threads: ThreadClocks,
    own: Option<ThreadClock>,
    writer: RecordingWriter<W>,
    last: Counters,
    nr_throttled: u64,
    interval: Nanos,
    pub began: Nanos,
    sampled: Nanos,
}

impl<W: Write> Recorder<W> {
    pub fn start(group: Observed, out: W, interval: Nanos) -> Result<Self> {
        let header = Header {
            throttlelab_recording: VERSION,
            kernel: nix::sys::utsname::uname()?.release().to_string_lossy().into_owned(),
            cpus: group.cpus()?.len(),
            interval_us: interval / MICROSECOND,
            limit_cores: group.limit()?.map(|limit| limit.cores()),
        };
        let own_id = nix::unistd::gettid().as_raw().cast_unsigned();
        let sees_all_stalls = group.counters()?.throttled_local.is_some();
        let mut recorder = Self {
            limiting: group
                .limiting_group()?
                .filter(|other| !sees_all_stalls && other.path() != group.path()),
            threads: ThreadClocks::start(&group, own_id)?,
            own: ThreadClock::open(own_id, 0),
            writer: RecordingWriter::new(out, &header)?,
            last: Counters::default(),
            nr_throttled: 0,
            interval,
            began: clock::now(),
            sampled: 0,
            group,
        };
        recorder.last = recorder.counters()?;
        recorder.own_use();
        Ok(recorder)
    }

    fn counters(&self) -> Result<Counters> {
        let own = self.group.bandwidth_counters()?;
        Ok(match &self.limiting {
            Some(limiting) => Counters { usage: own.usage, ..limiting.bandwidth_counters()? },
            None => own,
        })
    }

    fn own_use(&mut self) -> Nanos {
        self.own.as_mut().filter(|_| self.threads.holds_reader).map_or(0, ThreadClock::advance)
    }

    /// When the next sample is to be taken, on the monotonic clock.
    pub fn due(&self) -> Nanos {
        self.began + (self.sampled + self.interval / 2).next_multiple_of(self.interval)
    }

    pub fn length(&self) -> Nanos {
        self.sampled
    }

    pub fn threads_met(&self) -> u32 {
        self.threads.met()
    }

    pub fn is_full(&self) -> bool {
        self.writer.is_full()
    }

    pub fn sample(&mut self) -> Result<()> {
        let (end, counters) = (clock::now() - self.began, self.counters()?);
        let grown = counters.since(&std::mem::replace(&mut self.last, counters));
        let own = self.own_use();
        let used = grown.usage.map(|used| nanos(used).saturating_sub(own));
        let threads = self.threads.explain(&self.group, used)?;
        let sample = Sample {
            end,
            length: end - self.sampled,
            used: used.unwrap_or_else(|| threads.iter().map(|&(_, used)| used).sum()),
            stalled: grown.throttled.max(grown.throttled_local).map_or(0, nanos),
            threads,
        };
        self.nr_throttled += grown.nr_throttled.unwrap_or(0);
        if sample.used >= MICROSECOND || sample.stalled > 0 {
            self.writer.add(&sample)?;
        }
        if std::mem::replace(&mut self.sampled, end) / SECOND < end / SECOND {
            self.writer.checkpoint(end, self.nr_throttled).context("cannot write the recording")?;
        }
        Ok(())
    }

    pub fn finish(self, load: Option<&RequestLog>) -> Result<W> {
        self.writer.finish(self.sampled, self.nr_throttled, load).context("cannot write the recording")
    }
}
