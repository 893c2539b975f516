//! Real trials. The supervisor stays outside every group, sleeps through the window, and ends each
//! trial from outside.

mod calibration;
pub mod doctor;
mod groups;
pub mod interpreter;
mod outside_load;
pub mod pairs;
mod ports;
mod printed;
mod probes;
mod program;
mod recording;
pub mod rounds;
mod running;
mod server;
mod signals;
pub mod site;
mod snapshot;
mod speed;
mod trial;
mod workers;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rounds::TrialRunner;
pub use signals::Signals;
use snapshot::{WindowReadings, unenforced_quota};
use throttlelab_cgroup::Site;
use throttlelab_model::{Bandwidth, Scenario};
use throttlelab_workloads::native::clock;
use throttlelab_workloads::time::millis;
pub use workers::WORKER;
use workers::WorkLoop;

use crate::predict::{self, timeline};
use crate::spec::{Metric, Subject, TrialFigures, observed};
use crate::store::{Manifest, Reading, Run, Slot};
use crate::terminal::note;

pub type Readings = BTreeMap<Reading, f64>;

pub struct Lab {
    pub site: Site,
    pub signals: Signals,
    /// The user's own soft and hard limit.
    open_files: (u64, u64),
}

#[derive(Default)]
pub struct Measurement {
    pub figures: TrialFigures,
    pub readings: Readings,
    /// Why the readings cannot be trusted, if the host was busy.
    pub disturbance: Option<String>,
    /// What a reader should know about figures that count all the same.
    pub remark: Option<String>,
    /// Why it gave no numbers.
    pub failure: Option<String>,
    /// Whether the supervisor was stopped meanwhile, so that nothing in it counts.
    pub stopped: bool,
    /// The end of what a user's program printed.
    pub output: String,
}

impl Lab {
    pub fn open(parent: Option<&Path>) -> Result<Self> {
        let site = site::open(parent)?;
        // Each worker process takes three descriptors.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(8192)), hard)?;
        Ok(Self { site, signals: Signals::catch()?, open_files: (soft, hard) })
    }

    fn announce(&self) {
        let why = if self.site.version() == 1 { ", where this host has its cpu controller" } else { "" };
        note(format_args!(
            "Measuring on cgroup v{}{why}; CPUs are set by {}.",
            self.site.version(),
            self.site.confinement()
        ));
    }

    /// Takes the pairs that a gate lacks. It predicts nothing, so only interpreters need to be timed.
    pub fn complete_pairs(&self, run: &mut Run, undecided: &pairs::Undecided) -> Result<()> {
        self.announce();
        if run.trials.is_empty() && !run.manifest.interpreters().is_empty() {
            self.calibrate(&mut run.manifest)?;
            run.save()?;
        }
        pairs::take_missing(self, run, undecided)
    }

    /// Takes the trials that the run lacks, after calibrating and predicting if it has none yet.
    pub fn complete(&self, run: &mut Run, with_timelines: bool) -> Result<()> {
        self.announce();
        if run.trials.is_empty() && run.predictions.is_empty() {
            self.calibrate(&mut run.manifest)?;
            let mut recordings = self.signals.interruptible(true, || predict::named_recordings(run))??;
            if !run.manifest.no_recording {
                recordings.extend(self.record_programs(run)?);
            }
            run.predictions =
                self.signals.interruptible(true, || predict::of_all_points(&run.manifest, &recordings))?;
            run.save()?;
        }
        rounds::take_missing(self, run)?;
        if with_timelines && run.manifest.shard.is_none_or(|shard| shard.index == 1) {
            let observe = |scenario: &Scenario| {
                let observed = self.signals.interruptible(false, || {
                    self.observe(scenario, speed::probe(&scenario.plan.cpus)?, None)
                })??;
                Ok(Some(observed.0))
            };
            self.signals.interruptible(true, || timeline::add_missing(run, observe))??;
        }
        Ok(())
    }

    /// Records where the run measures. A point whose limit could not bind here is predicted only; if
    /// that leaves none, it is an error.
    pub fn admit(&self, manifest: &mut Manifest) -> Result<()> {
        manifest.cgroup_version = Some(self.site.version());
        manifest.confinement = Some(self.site.confinement().into());

        let (mut refusal, mut supported) = (None, 0);
        for point in
            manifest.experiments.iter_mut().flat_map(|e| &mut e.points).filter(|p| p.predicted_only.is_none())
        {
            let scenario = point.spec.scenario(&manifest.host, 0);
            let quota = scenario.bandwidth.change.map_or(scenario.bandwidth.quota, |(_, quota)| quota);
            let resized = Bandwidth { quota, ..scenario.bandwidth };
            let limits = [Some(scenario.bandwidth), Some(resized), scenario.pod].into_iter().flatten();
            // Of two nested groups, one may do without a limit.
            let mut limits = limits.filter(|limit| limit.quota.is_some() || scenario.pod.is_none());
            match limits.try_for_each(|limit| self.site.supports(&groups::limits(&scenario, limit))) {
                Ok(()) => supported += 1,
                Err(error) => {
                    point.predicted_only = error.to_string().lines().next().map(String::from);
                    refusal = Some(error);
                }
            }
        }
        match refusal {
            Some(error) if supported == 0 => return Err(error.into()),
            Some(error) => note(format_args!("warning: some points are predicted only: {error}")),
            None if supported == 0 => note("warning: no point fits this host, so all are predicted only"),
            None => {}
        }
        Ok(())
    }
}

impl Lab {
    fn run_workload(&self, scenario: &Scenario, speed: f64, python: Option<WorkLoop>) -> Result<Measurement> {
        let (observation, WindowReadings { readings, disturbance, .. }) =
            self.observe(scenario, speed, python)?;
        Ok(Measurement {
            figures: observed::figures(scenario, &observation),
            readings,
            disturbance,
            ..Measurement::default()
        })
    }
}

impl TrialRunner for Lab {
    fn take(&self, manifest: &Manifest, slot: Slot) -> Result<Measurement> {
        let spec = manifest.spec(slot);
        let mut scenario = spec.scenario(&manifest.host, manifest.seed_of(slot.repetition));
        scenario.phases = manifest.phases_of(slot);
        self.signals.take_stopped();
        let began = clock::now();
        // The host's speed cancels out of a pair, and a program's work is not sized by it.
        let hurried = manifest.pairing.is_some() && spec.program().is_some();
        let before =
            if hurried { speed::glance(&scenario.plan.cpus) } else { speed::probe(&scenario.plan.cpus) }?;
        let mut measured = match &spec.subject {
            Subject::BuiltIn(_) => self.run_workload(&scenario, before, None)?,
            Subject::Python(python, _) => {
                let timed = manifest
                    .calibration
                    .interpreters
                    .get(manifest.interpreter_of_base(slot).unwrap_or(python))
                    .context("the interpreter has not been timed")?;
                self.run_workload(
                    &scenario,
                    before,
                    Some(WorkLoop { python: Some(python), ..WorkLoop::native(timed.iterations_per_s) }),
                )?
            }
            Subject::Program(program) => self.run_program(&scenario, program, before, false)?.0,
            Subject::Recorded(_) => anyhow::bail!("a recording cannot be measured"),
        };
        let after = if hurried { None } else { Some(speed::probe(&scenario.plan.cpus)?) };
        measured.stopped = self.signals.take_stopped();
        measured.failure = measured
            .failure
            .or_else(|| unenforced_quota(&scenario, &manifest.calibration.machine, &measured.readings));

        // An interpreter's operations are sized by the calibration, and not by the probe.
        if spec.python().is_none() {
            measured.figures.metrics.insert(Metric::CpuSpeed, before / 1e6);
            measured.readings.extend(after.map(|after| (Reading::CpuSpeedAfter, after / 1e6)));
        }
        if matches!(spec.subject, Subject::BuiltIn(_)) {
            measured.disturbance = measured.disturbance.or_else(|| speed::drift(before, after?));
        }
        measured.readings.insert(Reading::TrialMs, millis(clock::now() - began).round());
        Ok(measured)
    }
}
