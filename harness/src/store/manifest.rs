//! `manifest.json`: all that is needed to understand and repeat a run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};
use throttlelab_model::Machine;
use throttlelab_workloads::time::seconds;

use super::pairs::Pairing;
use crate::exit::BadInput;
use crate::parse::{Against, Entry, Experiment, Key, Point, Value, implied, secrets, unmask_all};
use crate::spec::{Host, Spec, Subject};

/// In 1, a native operation followed the speed that its worker saw, so throughput was CPU time.
pub const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub program_version: String,
    /// 1 or 2; `None` for a prediction.
    pub cgroup_version: Option<u8>,
    /// How workers were kept on their CPUs: `cpuset` or `affinity`.
    pub confinement: Option<String>,
    pub command: Vec<String>,
    /// For a run from `--repeat`: the command that made its plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_command: Option<Vec<String>>,
    /// Where a user's program or interpreter was started; `--resume` goes back there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub working_folder: Option<String>,
    /// RFC 3339, in UTC.
    pub started: String,
    pub seed: u64,
    pub shard: Option<Shard>,
    pub precision: Option<Precision>,
    /// Present where each point is measured in pairs with a base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairing: Option<Pairing>,
    /// Whether users' programs go unrecorded, and so without a prediction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_recording: bool,
    pub host: Host,
    pub calibration: Calibration,
    /// For a merged run: the calibration that each shard's trials used, in shard order.
    #[serde(default)]
    pub shard_calibrations: Vec<Calibration>,
    pub experiments: Vec<Experiment>,
}

/// Part `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// Repeat each point until its interval is this narrow, or the budget is spent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    /// Half the interval's width, as a share of the mean.
    pub relative: f64,
    pub budget_s: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Iterations of the work loop in a second; `None` where nothing was timed and costs are defaults.
    pub iterations_per_s: Option<f64>,

    pub machine: Machine,
    /// By the value of the key `python`.
    pub interpreters: BTreeMap<String, Interpreter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interpreter {
    pub version: String,
    pub iterations_per_s: f64,
}

/// One trial of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    /// An index into [`Manifest::experiments`].
    pub experiment: usize,
    pub point: usize,
    pub repetition: usize,
}

impl Manifest {
    /// For a run that begins now, with a stored calibration or else default costs.
    pub fn new(experiments: Vec<Experiment>, host: Host, seed: u64, stored: Option<Calibration>) -> Self {
        let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
        let untimed =
            Calibration { iterations_per_s: None, machine: host.machine(), interpreters: BTreeMap::new() };
        let mut manifest = Self {
            working_folder: None,
            first_command: None,
            format_version: FORMAT_VERSION,
            program_version: env!("CARGO_PKG_VERSION").into(),
            cgroup_version: None,
            confinement: None,
            command: ["throttlelab".to_owned()].into_iter().chain(arguments).collect(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            seed,
            shard: None,
            precision: None,
            pairing: None,
            no_recording: false,
            calibration: stored.unwrap_or(untimed),
            shard_calibrations: Vec::new(),
            experiments,
            host,
        };
        if manifest.points().any(|point| point.spec.program().is_some() || point.spec.python().is_some()) {
            manifest.working_folder =
                std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned());
        }
        manifest.mask_secrets();
        manifest
    }

    pub(super) fn mask_secrets(&mut self) {
        self.command = secrets::mask_command(&self.command);
        self.experiments.iter_mut().for_each(Experiment::mask_secrets);
    }

    /// Takes the masked values again. Overrides can do nothing else to a run that has begun.
    pub fn unmask(&mut self, overrides: &[Entry], against: &Against) -> Result<(), BadInput> {
        let is_masked =
            |key: &Key| self.points().any(|point| point.settings.of(key).is_some_and(Value::is_masked));
        if let Some(entry) = overrides.iter().chain(&against.entries).find(|entry| !is_masked(entry.key)) {
            return Err(entry
                .place()
                .refuse("with --resume or --repeat, only values that were masked as secrets can be given"));
        }
        against.check_is_base_of(&self.experiments)?;
        let words = self.first_command.as_ref().unwrap_or(&self.command).clone();
        let was_overridden = |key: &Key| implied::overrides(&words, key);
        unmask_all(&mut self.experiments, overrides, against, was_overridden)
    }

    /// Whether this point's figures are in the first format's terms, which do not compare with later ones.
    pub fn counts_cpu_time_as_work(&self, spec: &Spec) -> bool {
        self.format_version == 1 && matches!(spec.subject, Subject::BuiltIn(_))
    }

    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.experiments.iter().flat_map(Experiment::specs)
    }

    /// The calibration starts each of these, even one whose points are only predicted.
    pub fn interpreters(&self) -> BTreeSet<String> {
        self.specs().filter_map(Spec::python).map(String::from).collect()
    }

    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.experiments.iter().flat_map(|experiment| &experiment.points)
    }

    pub fn check_size(&self) -> Result<(), BadInput> {
        const MAX_TRIALS: usize = 1_000_000;
        match self.points().map(|point| point.spec.repetitions).sum() {
            0..=MAX_TRIALS => Ok(()),
            trials => {
                Err(BadInput(format!("`repetitions`: {trials} trials; at most {MAX_TRIALS} are allowed")))
            }
        }
    }

    pub fn spec(&self, slot: Slot) -> &Spec {
        &self.experiments[slot.experiment].points[slot.point].spec
    }

    /// Seconds that these trials should take. A user's program is taken to run for `duration`.
    pub fn seconds_for(&self, slots: &[Slot]) -> f64 {
        slots.iter().fold(0.0, |sum, &slot| sum + seconds(self.spec(slot).window().end()))
    }

    /// All points share a repetition's seed, so they are compared under the same arrivals.
    /// It has 32 bits, which a spreadsheet keeps whole.
    pub fn seed_of(&self, repetition: usize) -> u64 {
        let stream = Pcg64Mcg::seed_from_u64(self.seed).next_u64().wrapping_add(repetition as u64);
        u64::from(Pcg64Mcg::seed_from_u64(stream).next_u32())
    }

    /// The trials that this run, or this shard of it, has to take. A shard gets every
    /// `count`-th trial, so each point is spread over the shards and not tied to one host.
    /// A run in pairs has no such plan: it goes on until it can tell.
    pub fn slots(&self) -> Vec<Slot> {
        if self.cgroup_version.is_some() && self.pairing.is_none() {
            self.planned_slots()
        } else {
            Vec::new()
        }
    }

    /// The same, before it is known whether the run will measure.
    pub fn planned_slots(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        for (experiment, described) in self.experiments.iter().enumerate() {
            for (point, at) in described.points.iter().enumerate() {
                if at.predicted_only.is_none() {
                    slots.extend((0..at.spec.repetitions).map(|repetition| Slot {
                        experiment,
                        point,
                        repetition,
                    }));
                }
            }
        }
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 1, count: 1 });
        slots.into_iter().skip(index - 1).step_by(count).collect()
    }
}
