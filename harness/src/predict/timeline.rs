//! The timeline of one point: which point, the trial that records it, and its marks as spans.

use std::collections::BTreeMap;

use anyhow::Result;
use throttlelab_model::{Observation, Scenario, simulate};
use throttlelab_workloads::Process;
use throttlelab_workloads::time::{MICROSECOND, MILLISECOND, Nanos, Window};
use throttlelab_workloads::trace::{BLUR, Event, LANES, MAX_MARKS, Mark};

use crate::spec::{Metric, Subject};
use crate::store::timeline::{Lane, Span, State, Track};
use crate::store::{Run, Timeline};
use crate::terminal;

const PERIODS: u64 = 3;
/// Beyond this many switches or operations a second, a picture of a few periods is a blur.
const LEGIBLE_RATE: f64 = 10_000.0;

/// The point that the file names, or else the legible one that the model finds most throttled.
fn point_of(run: &Run, experiment: usize) -> Option<usize> {
    let described = &run.manifest.experiments[experiment];
    let traceable = |point: usize| {
        let point = &described.points[point];
        point.predicted_only.is_none() && matches!(point.spec.subject, Subject::BuiltIn(_))
    };
    let figure = |metrics: &crate::spec::Metrics, metric| metrics.get(&metric).copied().unwrap_or(0.0);
    let candidates = (run.predictions.iter())
        .filter(|prediction| {
            prediction.experiment == experiment
                && traceable(prediction.point)
                && !prediction.simulated.is_empty()
        })
        .filter(|prediction| {
            [Metric::ContextSwitches, Metric::Throughput]
                .iter()
                .all(|&rate| figure(&prediction.simulated, rate) < LEGIBLE_RATE)
        })
        .map(|prediction| (prediction.point, figure(&prediction.simulated, Metric::ThrottledTime)));
    let most_throttled = || candidates.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(point, _)| point);
    described.timeline.filter(|&point| traceable(point)).or_else(most_throttled)
}

/// The point's first plan, traced, with a window that outlasts the picture so that its last stall ends.
fn scenario(run: &Run, experiment: usize, point: usize) -> Scenario {
    let spec = &run.manifest.experiments[experiment].points[point].spec;
    let mut scenario = spec.scenario(&run.manifest.host, run.manifest.seed_of(0));
    let period = scenario.bandwidth.period;
    let change = scenario.bandwidth.change.map_or(0, |(at, _)| at.saturating_sub(period));
    let start = scenario.plan.window.start.max(2 * period).max(change);
    // Where requests are rare, the picture starts just before one.
    let arrival = scenario.plan.first_arrival_from(start + period / 5);
    let start = arrival.map_or(start, |arrival| arrival - period / 5);
    scenario.plan.window = Window::covering(start, (PERIODS + 1) * period + 50 * MILLISECOND, period);
    scenario.plan.traced = true;
    scenario
}

/// Adds the timeline of each experiment that lacks one. `observe` takes a real trial, if there is to be
/// one, and the simulation then has the same period boundaries.
pub fn add_missing(run: &mut Run, observe: impl Fn(&Scenario) -> Result<Option<Observation>>) -> Result<()> {
    for experiment in 0..run.manifest.experiments.len() {
        if run.timelines.iter().any(|timeline| timeline.experiment == experiment) {
            continue;
        }
        let Some(point) = point_of(run, experiment) else { continue };
        let (scenario, described) = (scenario(run, experiment, point), &run.manifest.experiments[experiment]);
        let (real, length) = (observe(&scenario)?, PERIODS * scenario.bandwidth.period);
        let machine = described.points[point].machine(run.manifest.calibration.machine, &scenario);
        let refill = real.as_ref().and_then(|real| real.refill);
        let simulated =
            terminal::with_progress("Simulating a timeline", 1, |_| simulate(&scenario, &machine, 0, refill));
        let simulated = simulated.ok().and_then(|simulated| track(&scenario, &simulated.observation, length));
        let measured = real.as_ref().and_then(|real| track(&scenario, real, length));
        let change = scenario.bandwidth.change.and_then(|(at, _)| at.checked_sub(scenario.plan.window.start));
        match simulated {
            Some(simulated) if measured.is_some() == real.is_some() => run.add_timeline(Timeline {
                experiment,
                point,
                length_us: length / MICROSECOND,
                limit_changes_us: change.filter(|&after| after < length).map(|after| after / MICROSECOND),
                measured,
                simulated,
            })?,
            _ => terminal::note(format_args!(
                "warning: {} has no timeline: its threads change state too often to draw",
                described.name
            )),
        }
    }
    Ok(())
}

/// `None` if the trace overflowed.
fn track(scenario: &Scenario, observation: &Observation, length: Nanos) -> Option<Track> {
    let marks = observation.record.marks.as_ref().filter(|marks| marks.len() < MAX_MARKS)?;
    let (plan, period) = (&scenario.plan, scenario.bandwidth.period);
    let picture = Window { start: plan.window.start, bin: length, bins: 1 };
    let mut by_thread = BTreeMap::<_, Vec<Mark>>::new();
    for mark in marks {
        by_thread.entry((mark.process, mark.actor)).or_default().push(*mark);
    }
    let (process, _) = Process::new(plan, 0);
    let name = |(index, actor): (usize, usize)| match plan.workload.processes {
        1 => process.name_of(actor),
        _ if process.initial_threads() == 1 => format!("process {}", index + 1),
        _ => format!("process {}, {}", index + 1, process.name_of(actor)),
    };
    let threads = by_thread.len().max(process.initial_threads() * plan.workload.processes);
    let lanes = by_thread.into_iter().take(LANES).map(|(thread, marks)| lane(name(thread), marks, picture));
    let first = observation.refill.map(|refill| (refill + period - picture.start % period) % period);
    let boundaries = first.into_iter().flat_map(|first| (first..length).step_by(period as usize));
    Some(Track {
        period_boundaries_us: boundaries.map(|at| at / MICROSECOND).collect(),
        lanes: lanes.collect(),
        threads,
    })
}

fn lane(name: String, mut marks: Vec<Mark>, picture: Window) -> Lane {
    marks.sort_by_key(|mark| mark.at);
    let shown = |at: Nanos| picture.overlap(0, at) / MICROSECOND;
    // An echo thread holds the lock for under a microsecond, which must not round to nothing.
    let shown_end = |from: u64, at: Nanos| shown(at).max(from + u64::from(picture.bin_of(at).is_some()));
    let (mut changes, mut holds) = (Vec::new(), Vec::<(u64, u64)>::new());
    for Mark { at, event, .. } in marks {
        match event {
            Event::Running(cpu) => changes.push((at, State::Running(cpu))),
            Event::Ready => changes.push((at, State::Stalled)),
            Event::LockWait => changes.push((at, State::LockWait)),
            Event::Blocked => changes.push((at, State::Blocked)),
            Event::Barrier => changes.push((at, State::Barrier)),
            Event::TookLock => holds.push((shown(at), shown(picture.end()))),
            Event::DroppedLock => {
                holds.last_mut().into_iter().for_each(|hold| hold.1 = shown_end(hold.0, at))
            }
        }
    }
    holds.retain(|(from, to)| from < to);
    let ends = changes.iter().skip(1).map(|&(at, _)| at).chain([picture.end()]);
    let mut spans = Vec::<Span>::new();
    for (&(from, state), to) in changes.iter().zip(ends).filter(|&(&(from, _), to)| shown(from) < shown(to)) {
        let blurred = !matches!(state, State::Running(_)) && to - from < BLUR;
        match spans.last_mut() {
            Some(last) if last.state == state || blurred => last.to_us = shown(to),
            _ => spans.push(Span { from_us: shown(from), to_us: shown(to), state }),
        }
    }
    Lane { name, spans, holds_lock_us: holds }
}
