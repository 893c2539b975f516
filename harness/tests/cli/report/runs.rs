//! Made-up results folders with the shapes that are hard to draw. They stay in `target/tmp/report` to be looked at.

use std::fs;
use std::path::{Path, PathBuf};

use throttlelab::parse::{Experiment, Point, Settings, Value};
use throttlelab::spec::{Detail, Metric, Metrics, QUANTILES, Regimes};
use throttlelab::store::timeline::{Lane, Span, State, Track};
use throttlelab::store::{Manifest, Prediction, Run, Status, Timeline, Trial, TrialDetail};

fn number(settings: &Settings, key: &str) -> Option<f64> {
    settings.0.get(key)?.number()
}

pub fn scratch(name: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report").join(name);
    if dir.exists() {
        fs::remove_dir_all(&dir).unwrap();
    }
    fs::create_dir_all(&dir).unwrap();
    dir
}

/// The product of axes written as `limit=0.5,max;threads=1,4`. Points with over 2 CPUs are predicted only.
pub fn experiment(name: &str, axes: &str) -> Experiment {
    let mut experiment =
        Experiment { name: name.into(), title: format!("A sweep called {name}"), ..Experiment::default() };
    let mut points = vec![Settings([("kind".to_owned(), Value::Text("pool".into()))].into())];
    for (key, values) in axes.split(';').filter_map(|axis| axis.split_once('=')) {
        experiment.axes.push(key.into());
        let with = |settings: &Settings, value: &str| {
            let mut settings = settings.clone();
            settings.set(key, value.parse().map_or_else(|_| Value::Text(value.into()), Value::Number));
            settings
        };
        points =
            points.iter().flat_map(|settings| values.split(',').map(|value| with(settings, value))).collect();
    }
    let point = |settings: Settings| Point {
        predicted_only: (number(&settings, "cpus") > Some(2.0)).then(|| "it needs more CPUs".into()),
        ..Point::of(settings)
    };
    Experiment { points: points.into_iter().map(point).collect(), ..experiment }
}

fn metrics(experiment: &Experiment, point: usize, factor: f64) -> Metrics {
    let number = |key, default| number(&experiment.points[point].settings, key).unwrap_or(default);
    let (limit, threads) = (number("limit", 4.0), number("threads", 1.0 + point as f64));
    let (throughput, throttled) = match experiment.name.as_str() {
        "equal" => {
            return [(Metric::Throughput, 500.0), (Metric::LatencyP99, 0.0), (Metric::ThrottledPeriods, 0.0)]
                .into();
        }
        "convoy" => (if threads > 8.0 { 0.0 } else { 1e5 / (1.0 + 500.0 * threads * threads) }, 0.0),
        _ => (
            1000.0 * limit.min(threads / 8.0) / number("cpus", 1.0).sqrt(),
            (1.0 - 8.0 * limit / threads).max(0.0),
        ),
    };
    let latency = 2.0 + 90.0 * throttled + threads;
    [
        (Metric::Throughput, throughput * factor),
        (Metric::LatencyP99, latency / factor),
        (Metric::ThrottledPeriods, throttled * factor.min(1.0)),
    ]
    .into()
}

fn detail(metrics: &Metrics) -> Detail {
    let (p99, rate) = (metrics[&Metric::LatencyP99] as f32, metrics[&Metric::Throughput] as f32);
    Detail {
        samples: 500,
        latency_ms: QUANTILES.iter().map(|&quantile| 1.0 + p99 * (quantile as f32).powi(12)).collect(),
        bin_ms: 100.0,
        throughput: (0..20).map(|bin| if bin < 10 { rate } else { rate / 2.0 }).collect(),
        worst_latency_ms: (0..20).map(|bin| if bin < 10 { p99 } else { p99 * 3.0 }).collect(),
        queue_depth: (0..20).map(|bin| bin as f32).collect(),
        cpu_load: vec![0.1, 0.9],
    }
}

fn track(late_us: u64) -> Track {
    let lane = |thread: u64| {
        let span =
            |start: u64, from: u64, to: u64, state| Span { from_us: start + from, to_us: start + to, state };
        let (on, off) = (thread * 20_000, thread * 20_000 + 20_000 + late_us);
        let period = |start| {
            let last = if thread == 1 { State::Stalled } else { State::Blocked };
            [
                span(start, 0, on, State::LockWait),
                span(start, on, off, State::Running(thread as usize)),
                span(start, off, 100_000, last),
            ]
        };
        let starts = [0, 100_000, 200_000];
        Lane {
            name: format!("thread {thread}"),
            spans: starts.into_iter().flat_map(period).filter(|span| span.to_us > span.from_us).collect(),
            holds_lock_us: starts.map(|start| (start + on, start + off)).into(),
        }
    };
    Track { period_boundaries_us: vec![0, 100_000, 200_000], lanes: vec![lane(0), lane(1)], threads: 2 }
}

/// Saves a run in which every third point of an experiment named `gaps` has failed, and the second
/// point of one named `moody...` has two regimes.
pub fn save(dir: &Path, experiments: Vec<Experiment>, measured: bool) -> Run {
    let manifest = Manifest {
        cgroup_version: measured.then_some(2),
        command: ["/usr/bin/throttlelab", "run", "my file.toml", "--out", "somewhere"]
            .map(String::from)
            .into(),
        seed: 7,
        experiments: experiments.clone(),
        ..crate::invented::manifest(serde_json::json!({}))
    };
    let mut run = Run {
        dir: dir.into(),
        manifest,
        trials: vec![],
        details: vec![],
        predictions: vec![],
        timelines: vec![],
    };
    for (experiment, described) in experiments.iter().enumerate() {
        for (point, at) in described.points.iter().enumerate() {
            let simulated = metrics(described, point, 1.0 + 0.02 * (point % 4) as f64);

            let is_moody = described.name.starts_with("moody") && point == 1;
            let rate = simulated[&Metric::Throughput];
            let regimes = is_moody.then_some((
                Metric::Throughput,
                Regimes { low: rate / 2.0, high: 1.5 * rate, share_high: 0.5 },
            ));
            run.predictions.push(Prediction {
                regimes: regimes.into_iter().collect(),
                experiment,
                point,
                detail: detail(&simulated),
                intervals: simulated
                    .iter()
                    .map(|(&metric, &value)| (metric, (0.9 * value, 1.1 * value)))
                    .collect(),
                simulated,
                ..Prediction::default()
            });
            for repetition in
                (0..if is_moody { 4 } else { 3 }).filter(|_| measured && at.predicted_only.is_none())
            {
                let streak = if is_moody && repetition == 3 { 5.0 } else { 1.0 };
                let metrics = metrics(described, point, streak * (0.97 + 0.03 * repetition as f64));
                let status =
                    if described.name == "gaps" && point % 3 == 1 { Status::Failed } else { Status::Ok };
                run.details.push(TrialDetail {
                    experiment,
                    point,
                    repetition,
                    attempt: 0,
                    detail: detail(&metrics),
                });
                run.trials.push(Trial {
                    experiment,
                    point,
                    repetition,
                    attempt: 0,
                    seed: 1,
                    status,
                    note: String::new(),
                    metrics,
                    lower_bounds: Default::default(),
                    readings: Default::default(),
                });
            }
        }
        let timeline = |point| Timeline {
            limit_changes_us: None,
            experiment,
            point,
            length_us: 300_000,
            measured: measured.then(|| track(1500)),
            simulated: track(0),
        };
        run.timelines.extend(described.timeline.map(timeline));
    }
    run.save().unwrap();
    run
}
