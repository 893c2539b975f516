//! When a sample's work was wanted, which under throttling is earlier than when it was done.

use std::ops::Range;

use throttlelab_workloads::time::Nanos;

use crate::store::recording::{Recording, Sample};

fn is_working(sample: &Sample, share: f64) -> bool {
    sample.used as f64 >= share * sample.length as f64
}

/// The samples that catch up after a stall, or after several in a row, and when the first stall began.
fn backlogs(samples: &[Sample], interval: Nanos) -> Vec<(Nanos, Range<usize>)> {
    let mut found = Vec::<(Nanos, Range<usize>)>::new();
    for (index, release) in samples.iter().enumerate().filter(|(_, sample)| sample.stalled > 0) {
        // Stalls are summed over CPUs, so the last work before it says better when it began.
        let earliest = release.end.saturating_sub(release.stalled + interval);
        let before = samples[..index].iter().rev().take_while(|sample| sample.end > earliest);
        let began = before
            .filter(|sample| is_working(sample, 0.1))
            .map(|sample| sample.end)
            .next()
            .unwrap_or(earliest);
        let goes_on = |[last, next]: &&[Sample; 2]| {
            next.stalled == 0 && next.end <= last.end + 2 * interval && is_working(next, 0.3)
        };
        let end = index + 1 + samples[index..].array_windows().take_while(goes_on).count();
        match found.last_mut() {
            Some((_, last)) if began <= samples[last.end - 1].end + interval => last.end = end,
            _ => found.push((began, index..end)),
        }
    }
    found
}

/// The share of the recording for which the group was stalled or catching up.
pub fn behind_share(recording: &Recording, interval: Nanos) -> f64 {
    let length =
        |(began, range): (Nanos, Range<usize>)| recording.samples[range.end - 1].end.saturating_sub(began);
    (backlogs(&recording.samples, interval).into_iter().map(length).sum::<Nanos>() as f64
        / recording.length as f64)
        .min(1.0)
}

/// For each sample, the instant by which its work was wanted.
///
/// During a backlog, work is taken to have come at the recording's mean rate, and all beyond that
/// as one burst at its start. That is the cautious reading: a burst is delayed most.
pub fn wanted_by(recording: &Recording, interval: Nanos) -> Vec<Nanos> {
    let samples = &recording.samples;
    let mut instants: Vec<Nanos> = samples.iter().map(|sample| sample.end).collect();
    let mean = recording.used() as f64 / recording.length as f64;
    let peak = (2.0 * mean).clamp(1.0, recording.header.cpus as f64);
    for (began, range) in backlogs(samples, interval) {
        let work: Nanos = samples[range.clone()].iter().map(|sample| sample.used).sum();
        let length = samples[range.end - 1].end.saturating_sub(began).max(1) as f64;
        let rate = mean.min(work as f64 / length).max(1e-9);
        let (burst, mut done) = (work as f64 - rate * length, 0.0);
        for index in range {
            done += samples[index].used as f64;
            instants[index] = instants[index].min(began + (done / peak).max((done - burst) / rate) as Nanos);
        }
    }
    instants
}
