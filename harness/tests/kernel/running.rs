//! Calling `run` and reading what it wrote.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use tempfile::TempDir;
use throttlelab::spec::Metric;
use throttlelab::store::Run;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_throttlelab");

/// The host for one test at a time, and a folder for its files.
pub struct Bench {
    pub dir: TempDir,
    pub calibration: &'static Path,
    _turn: MutexGuard<'static, ()>,
}

pub struct Finished {
    pub code: Option<i32>,
    pub said: String,
    pub out: PathBuf,
}

/// In an emulated guest the kernel's accounting is right, but system calls take many times longer.
pub fn emulated() -> bool {
    std::env::var_os("THROTTLELAB_EMULATED").is_some()
}

impl Bench {
    pub fn new() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        static CALIBRATION: OnceLock<PathBuf> = OnceLock::new();
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let cpus = crate::site()?.cpus().len();
        crate::require((cpus >= 2).ok_or("two CPUs are needed"))?;
        let calibration = CALIBRATION.get_or_init(|| {
            let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("calibration");
            let _ = std::fs::remove_dir_all(&out);
            let arguments = "run spin --no-report --set limit=1 --set threads=1 --set repetitions=1 --set duration=1ms --out";
            let output = Command::new(PROGRAM).args(arguments.split(' ')).arg(&out).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            out
        });
        Some(Self { dir: tempfile::tempdir().unwrap(), calibration, _turn: turn })
    }

    /// `run` on an experiment with one trial of 600 ms at each point, unless it or the options say otherwise.
    pub fn command(&self, experiment: &str, options: &[&str]) -> (Command, PathBuf) {
        let place = tempfile::tempdir_in(&self.dir).unwrap().keep();
        let (file, out) = (place.join("test.toml"), place.join("out"));
        let brief = if experiment.contains("measure") {
            ""
        } else {
            "measure = { duration = '600ms', repetitions = 1 }"
        };
        std::fs::write(&file, format!("{brief}\n{experiment}")).unwrap();
        let mut command = Command::new(PROGRAM);
        command.arg("run").arg(file).arg("--out").arg(&out).arg("--calibration").arg(self.calibration);
        command.args(options).stdout(Stdio::piped()).stderr(Stdio::piped());
        (command, out)
    }

    pub fn run(&self, experiment: &str, options: &[&str]) -> Finished {
        let (mut command, out) = self.command(experiment, options);
        Finished::of(command.output().unwrap(), out)
    }

    /// The measured mean of a metric at a point.
    pub fn measure(&self, experiment: &str) -> impl Fn(usize, Metric) -> f64 + use<> {
        let summary = self.run(experiment, &["--no-report"]).ended(0, &[]).summary();
        move |point, metric| summary[0][point].figures(metric).measured.unwrap().mean
    }
}

impl Finished {
    pub fn of(output: Output, out: PathBuf) -> Self {
        let said = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
        Self { code: output.status.code(), said, out }
    }

    #[track_caller]
    pub fn ended(&self, code: i32, phrases: &[&str]) -> Run {
        assert_eq!(self.code, Some(code), "{}", self.said);
        assert!(phrases.iter().all(|phrase| self.said.contains(phrase)), "{phrases:?} in {}", self.said);
        Run::open(&self.out).unwrap()
    }
}

#[track_caller]
pub fn within(value: f64, least: f64, most: f64) {
    // For `--nocapture`, to see how much room a bound leaves.
    println!("{}: {value:.4} in {least} to {most}", std::panic::Location::caller());
    assert!((least..=most).contains(&value), "{value} is not within {least} to {most}");
}

/// For a count of operations. A short probe of the CPU's speed sizes them, and a shared CPU may be
/// faster or slower afterwards; an emulated one by half and more. Only the kernel's counts are exact.
#[track_caller]
pub fn work_within(value: f64, least: f64, most: f64) {
    let drift = if emulated() { 2.5 } else { 1.5 };
    within(value, least / drift, most * drift);
}
