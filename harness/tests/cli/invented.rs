//! Results folders with invented numbers, so that the right verdict is known.

use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use throttlelab::parse::{Experiment, Point};
use throttlelab::spec::{Detail, Host, Metric};
use throttlelab::store::pairs::Pairing;
use throttlelab::store::{
    Calibration, FORMAT_VERSION, Interpreter, Manifest, Run, Slot, Status, Trial, TrialDetail,
};
use throttlelab_model::{Costs, Kernel, Machine};

/// The spread of five repetitions, with a standard deviation of 1.
pub const SPREAD: [f64; 5] = [0.0, 1.265, -1.265, 0.632, -0.632];

/// One experiment with five repetitions at `threads` = 1 and 2, and these settings besides.
pub fn manifest(settings: Json) -> Manifest {
    let point = |threads: u32| {
        let mut all = json!({"kind": "spin", "compute": 1, "repetitions": 5, "threads": threads});
        all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        Point::of(serde_json::from_value(all).unwrap())
    };
    let machine = Machine {
        kernel: Kernel(6, 12),
        online_cpus: 2,
        tick: 4_000_000,
        slice: 5_000_000,
        hrtick: false,
        costs: Costs::default(),
    };
    Manifest {
        no_recording: false,
        format_version: FORMAT_VERSION,
        working_folder: None,
        first_command: None,
        program_version: "0.1.0".into(),
        cgroup_version: Some(2),
        confinement: None,
        command: vec![],
        started: "2027-01-01T00:00:00Z".into(),
        seed: 1,
        shard: None,
        precision: None,
        pairing: None,
        host: Host {
            kernel: "6.12.0".into(),
            online_cpus: 2,
            usable_cpus: "0-1".into(),
            tick_hz: 250,
            ..Host::default()
        },
        calibration: Calibration { iterations_per_s: Some(1e8), machine, interpreters: [].into() },
        shard_calibrations: vec![],
        experiments: vec![Experiment {
            name: "service".into(),
            axes: vec!["threads".into()],
            points: vec![point(1), point(2)],
            ..Experiment::default()
        }],
    }
}

pub fn run_with(manifest: Manifest, mut metrics: impl FnMut(Slot) -> Vec<(Metric, f64)>) -> Run {
    let (trials, details) = (manifest.slots().into_iter())
        .map(|slot @ Slot { experiment, point, repetition }| {
            let (attempt, seed) = (0, manifest.seed * 1000 + repetition as u64);
            let (status, note, readings) = (Status::Ok, String::new(), [].into());
            let metrics = metrics(slot).into_iter().collect();
            (
                Trial {
                    experiment,
                    point,
                    repetition,
                    attempt,
                    seed,
                    status,
                    note,
                    metrics,
                    lower_bounds: [].into(),
                    readings,
                },
                TrialDetail { experiment, point, repetition, attempt, detail: Detail::default() },
            )
        })
        .unzip();
    Run { dir: PathBuf::new(), manifest, trials, details, predictions: vec![], timelines: vec![] }
}

/// A throughput of `mean` at both points, with a spread of 0.5%.
pub fn steady(manifest: Manifest, mean: f64) -> Run {
    run_with(manifest, |slot| vec![(Metric::Throughput, mean * (1.0 + 0.005 * SPREAD[slot.repetition]))])
}

pub fn spin(mean: f64) -> Run {
    steady(manifest(json!({})), mean)
}

pub fn saved(run: &Run) -> TempDir {
    let dir = TempDir::new().unwrap();
    Run { dir: dir.path().into(), ..run.clone() }.save().unwrap();
    dir
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }

    /// It ended with this code, and said all of these.
    #[track_caller]
    pub fn says(&self, code: i32, phrases: &[&str]) -> &Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.code, code, "{all}");
        assert!(phrases.iter().all(|phrase| all.contains(phrase)), "{phrases:?} in {all}");
        self
    }
}

pub fn call(command: &str, paths: impl IntoIterator<Item = impl AsRef<OsStr>>, options: &[&str]) -> Outcome {
    let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_throttlelab"));
    let output = program.arg(command).args(paths).args(options).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code().unwrap(), stdout, stderr }
}

pub fn compare(base: &Run, new: &Run, options: &[&str]) -> Outcome {
    call("compare", [saved(base).path(), saved(new).path()], options)
}

/// The same run in an interpreter that was timed at this multiple of the usual speed.
pub fn interpreted(mut manifest: Manifest, speed: f64) -> Manifest {
    let interpreter = Interpreter { version: "3.14".into(), iterations_per_s: 1e8 * speed };
    manifest.calibration.interpreters.insert("python3".into(), interpreter);
    for point in &mut manifest.experiments[0].points {
        point.settings.set("python", throttlelab::parse::Value::Text("python3".into()));
        *point = Point::of(point.settings.clone());
    }
    manifest
}

/// The plan that `run --dry-run` makes of these arguments, on an invented host.
pub fn planned(arguments: &[&str]) -> Manifest {
    let plan = call("run", ["--dry-run", "--json"], arguments).says(0, &[]).json();
    Manifest {
        experiments: serde_json::from_value(plan["experiments"].clone()).unwrap(),
        ..manifest(json!({}))
    }
}

/// `true` against itself, with these arguments besides.
pub fn paired(budget_s: f64, threshold: &str, arguments: &[&str]) -> Manifest {
    let plan = planned(&[arguments, &["--against", "true", "--", "true"]].concat());
    Manifest { pairing: Some(Pairing { budget_s, thresholds: vec![threshold.into()] }), ..plan }
}
