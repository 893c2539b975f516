//! The model's answer for each point: the simulator averaged over plans and phases, and the formula.

pub mod recorded;
mod sampling;
pub mod sizing;
pub mod timeline;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use throttlelab_model::{GaveUp, Machine, Scenario, Simulated, formula, simulate};
use throttlelab_workloads::time::{Nanos, seconds};
use throttlelab_workloads::{Arrivals, Executor, Kind};

use self::recorded::Recorded;
use self::sampling::{Sampled, simulated};
use crate::exit::BadInput;
use crate::parse::Point;
use crate::spec::{Metric, Metrics, TrialFigures, observed};
use crate::store::recording::Recording;
use crate::store::{Manifest, Prediction, Run};
use crate::terminal::{self, figure};

/// Requests that arrive together.
const LARGE_SPIKE: usize = 1000;

/// What was recorded for each experiment and point, or why that failed.
pub type Recordings = HashMap<(usize, usize), Result<Arc<Recorded>, String>>;

/// One simulated trial with the effort that it took, or why the simulation cannot speak for the window.
fn simulated_trial(
    scenario: &Scenario,
    machine: &Machine,
    phase: u64,
) -> Result<(TrialFigures, u64), String> {
    let gave_up = |reached: Nanos| {
        let (reached, end) = (figure(seconds(reached)), figure(seconds(scenario.plan.window.end())));
        format!("the simulation ran out of events at {reached} s of {end} s; shorten `warmup` or `duration`")
    };
    let Simulated { observation, events } =
        simulate(scenario, machine, phase, None).map_err(|GaveUp(reached)| gave_up(reached))?;
    let record = &observation.record;
    if record.window != scenario.plan.window && observed::backlog_grows(scenario, record) {
        return Err(gave_up(record.window.end()));
    }
    Ok((observed::figures(scenario, &observation), events))
}

fn any_trial(
    scenario: &Scenario,
    machine: &Machine,
    number: u64,
    recorded: Option<&Recorded>,
) -> Result<(TrialFigures, u64), String> {
    match recorded {
        Some(recorded) => recorded.trial(scenario, machine, number),
        None => simulated_trial(scenario, machine, number),
    }
}

/// Where the validation finds the simulator unreliable. docs/model.md has the traced causes.
fn known_miss(scenario: &Scenario) -> Option<&'static str> {
    let (workload, cpus) = (&scenario.plan.workload, scenario.plan.cpus.len());
    let starts_threads = workload.pool().is_some_and(|pool| pool.executor == Executor::ThreadPerRequest);
    if starts_threads && matches!(workload.arrivals(), Some(Arrivals::Open { batch: LARGE_SPIKE.., .. })) {
        Some("starting so many threads at once may cost several times the predicted overhead")
    } else if workload.kind != Kind::Convoy || workload.threads == 0 {
        None
    } else if scenario.cores() < cpus as f64 && (cpus > 1 || workload.threads > 2) {
        Some("rare streaks decide a throttled convoy's mean, and the prediction may be off by over 2×")
    } else if cpus > 1 && workload.threads > 1 {
        Some("a race of microseconds decides this convoy, and the prediction may be off by over 2×")
    } else {
        None
    }
}

fn closed_form(scenario: &Scenario) -> Metrics {
    let formula = formula::evaluate(scenario);
    let figures = [
        (Metric::Throughput, formula.throughput),
        (Metric::CpuCores, formula.cpu_cores),
        (Metric::ThrottledPeriods, formula.throttled_periods),
        (Metric::ThrottledTime, formula.throttled_time),
    ];
    observed::present(figures)
}

fn of_point(
    manifest: &Manifest,
    recordings: &Recordings,
    experiment: usize,
    point: usize,
) -> Option<Prediction> {
    let at = &manifest.experiments[experiment].points[point];
    let recorded = recordings.get(&(experiment, point));
    if at.spec.workload().is_none() && recorded.is_none() {
        return None;
    }
    let scenario = at.spec.scenario(&manifest.host, 0);
    let seeds: Vec<u64> = (0..at.spec.repetitions).map(|repetition| manifest.seed_of(repetition)).collect();
    let machine = at.machine(manifest.calibration.machine, &scenario);
    let (outcome, caveat) = match recorded {
        Some(Ok(recorded)) => (simulated(&scenario, &machine, &seeds, Some(recorded)), recorded.caveat()),
        Some(Err(why)) => (Err(format!("no prediction: {why}")), None),
        None => (simulated(&scenario, &machine, &seeds, None), known_miss(&scenario).map(String::from)),
    };
    let (figures, note) = match outcome {
        Ok(figures)
            if at.spec.pool().is_some() && !figures.mean.metrics.contains_key(&Metric::LatencyP50) =>
        {
            (figures, Some("no request was due in the window; lengthen `duration`".into()))
        }
        Ok(figures) => (figures, caveat),
        Err(why) => (Sampled::default(), Some(why)),
    };
    let Sampled { mean: TrialFigures { metrics: mut simulated, lower_bounds, detail }, intervals, regimes } =
        figures;
    if at.spec.python().is_some() {
        simulated.retain(|metric, _| !matches!(metric, Metric::PeakMemory | Metric::ReservedMemory));
    }
    Some(Prediction {
        experiment,
        point,
        simulated,
        formula: if recorded.is_some() { Metrics::new() } else { closed_form(&scenario) },
        lower_bounds,
        intervals,
        regimes,
        note,
        detail,
    })
}

/// What the simulator can make of a recording of this point's program.
pub fn model_of(recording: &Recording, point: &Point, manifest: &Manifest) -> Result<Arc<Recorded>, String> {
    let machine = point.machine(manifest.calibration.machine, &point.spec.scenario(&manifest.host, 0));
    Recorded::of(recording, &point.spec, &manifest.host, &machine).map(Arc::new)
}

/// The recordings that the points name. The run keeps a copy of each.
pub fn named_recordings(run: &Run) -> anyhow::Result<Recordings> {
    let (mut recordings, mut by_path) = (Recordings::new(), HashMap::new());
    for (experiment, described) in run.manifest.experiments.iter().enumerate() {
        for (point, at) in described.points.iter().enumerate() {
            let Some(path) = at.spec.recording() else { continue };
            if !by_path.contains_key(path) {
                let recording = Recording::open(path).map_err(BadInput)?;
                run.keep_recording(experiment, point, recording.to_bytes()?)?;
                by_path.insert(path, model_of(&recording, at, &run.manifest));
            }
            recordings.insert((experiment, point), by_path[path].clone());
        }
    }
    Ok(recordings)
}

/// It sees the manifest and recordings only, never a trial.
pub fn of_all_points(manifest: &Manifest, recordings: &Recordings) -> Vec<Prediction> {
    let points: Vec<_> = (manifest.experiments.iter().enumerate())
        .flat_map(|(index, experiment)| (0..experiment.points.len()).map(move |point| (index, point)))
        .collect();
    terminal::with_progress("Predicting", points.len(), |done| {
        let predict = |(experiment, point)| {
            let prediction = of_point(manifest, recordings, experiment, point);
            done.fetch_add(1, Relaxed);
            prediction
        };
        points.into_par_iter().filter_map(predict).collect()
    })
}
