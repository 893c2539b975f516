//! What must hold in a results folder before anything indexes into it.

use std::collections::HashSet;

use super::{Manifest, Run, Shard, Slot, Status, TrialDetail, folder};
use crate::exit::BadInput;
use crate::parse::keys::Form;
use crate::parse::{Experiment, Key, Value, Variables};
use crate::spec::Host;
use crate::store::FORMAT_VERSION;

fn check_experiment(experiment: &Experiment) -> Result<(), String> {
    let claimed = experiment.expectations.iter().flat_map(|expectation| &expectation.points);
    let mut named = (claimed.flat_map(|&(point, over)| [point].into_iter().chain(over)))
        .chain(experiment.published.iter().map(|published| published.point))
        .chain(experiment.timeline);
    experiment.variables.iter().try_for_each(|name| Variables::check_name(name))?;
    let count = experiment.points.len();
    if count == 0 {
        return Err("it has no points".into());
    }
    if let Some(point) = named.find(|&point| point >= count) {
        return Err(format!("it refers to point {point}, but has only {count}"));
    }
    for (name, value) in experiment.points.iter().flat_map(|point| &point.settings.0) {
        let fits = match (Key::named(name).map(|key| key.form), value) {
            (Some(Form::Count(least, most, _)), Value::Number(number)) => {
                (least as f64..=most as f64).contains(number)
            }
            (_, Value::Number(number)) => *number >= 0.0,
            _ => true,
        };
        if !fits {
            return Err(format!("{name} cannot be {value}"));
        }
    }
    Ok(())
}

impl Manifest {
    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(Shard { index, count }) =
            self.shard.filter(|shard| !(1..=shard.count).contains(&shard.index))
        {
            return Err(format!("there is no shard {index}/{count}"));
        }
        let mut speeds = self.shard_calibrations.iter().chain([&self.calibration]).flat_map(|calibration| {
            let interpreters = calibration.interpreters.values().map(|python| python.iterations_per_s);
            interpreters.chain(calibration.iterations_per_s)
        });
        if speeds.any(|speed| speed <= 0.0) {
            return Err("iterations_per_s must be above 0".into());
        }
        if self.experiments.is_empty() {
            return Err("it lists no experiment".into());
        }
        self.check_sides()?;
        let mut names = HashSet::new();
        for experiment in &self.experiments {
            if !names.insert(&experiment.name) {
                return Err(format!("two experiments are named {:?}", experiment.name));
            }
            check_experiment(experiment)
                .map_err(|cause| format!("experiment {:?}: {cause}", experiment.name))?;
        }
        Ok(())
    }

    pub fn check_resumable(&self, here: &Host) -> Result<(), &'static str> {
        if self.cgroup_version.is_none() {
            Err("it holds a prediction, which has no trials to finish")
        } else if (&here.kernel, &here.cpu, &here.usable_cpus)
            != (&self.host.kernel, &self.host.cpu, &self.host.usable_cpus)
        {
            Err("it was begun with another kernel or other CPUs, and trials of the two must not be mixed")
        } else {
            Ok(())
        }
    }

    /// How the host and the program differ from those of `other`, as `what: this → other`.
    pub fn host_differences(&self, other: &Self) -> Vec<String> {
        let facts = |manifest: &Self| {
            let Host {
                kernel,
                cpu,
                online_cpus,
                usable_cpus,
                tick_hz,
                slice_us,
                governor,
                virtualisation,
                ..
            } = manifest.host.clone();
            [
                ("kernel", Some(kernel)),
                ("CPU", cpu),
                ("online CPUs", Some(online_cpus.to_string())),
                ("usable CPUs", Some(usable_cpus)),
                ("tick rate", Some(format!("{tick_hz} Hz"))),
                ("slice", slice_us.map(|slice| format!("{slice} us"))),
                ("governor", governor),
                ("virtualisation", virtualisation),
                ("cgroup version", manifest.cgroup_version.map(|version| version.to_string())),
                ("confinement", manifest.confinement.clone()),
                ("pairing", manifest.pairing.as_ref().map(|_| "--against".into())),
                ("results format", Some(manifest.format_version.to_string())),
                ("throttlelab", Some(manifest.program_version.clone())),
            ]
            .map(|(what, fact)| (what, fact.unwrap_or_else(|| "none".into())))
        };
        (facts(self).into_iter().zip(facts(other)))
            .filter(|(this, other)| this != other)
            .map(|((what, this), (_, other))| format!("{what}: {this} → {other}"))
            .collect()
    }
}

fn attempt_of(detail: &TrialDetail) -> (Slot, usize) {
    let &TrialDetail { experiment, point, repetition, attempt, .. } = detail;
    (Slot { experiment, point, repetition }, attempt)
}

impl Run {
    /// Opens a folder that must hold measurements.
    pub fn open_measured(dir: &std::path::Path) -> Result<Self, BadInput> {
        let run = Self::open(dir)?;
        match run.manifest.cgroup_version {
            Some(_) => Ok(run),
            None => Err(BadInput::at(dir.display(), "it holds a prediction, not a measurement; use `run`")),
        }
    }

    /// Whether trials may be added. The format is then this program's.
    pub fn check_same_meaning(&mut self) -> Result<(), BadInput> {
        if self.trials.is_empty() {
            self.manifest.format_version = FORMAT_VERSION;
        } else if self.manifest.format_version < FORMAT_VERSION && !self.untaken().is_empty() {
            let cause = "an earlier release began it, whose trials must not be mixed with this one's; finish it with that release, or run it anew";
            return Err(BadInput::at(format_args!("--resume {}", self.dir.display()), cause));
        }
        Ok(())
    }

    /// The planned trials that have no final attempt yet.
    pub fn untaken(&self) -> Vec<Slot> {
        let finished = self.trials.iter().filter(|trial| trial.status != Status::Disturbed);
        let taken: HashSet<Slot> = finished.map(super::Trial::slot).collect();
        self.manifest.slots().into_iter().filter(|slot| !taken.contains(slot)).collect()
    }

    pub(super) fn check_places(&self) -> Result<(), BadInput> {
        let places = (self.details.iter().map(|line| (folder::DETAILS, line.experiment, line.point)))
            .chain(self.predictions.iter().map(|line| (folder::PREDICTIONS, line.experiment, line.point)))
            .chain(self.timelines.iter().map(|line| (folder::TIMELINES, line.experiment, line.point)));
        for (file, experiment, point) in places {
            if self.manifest.experiments.get(experiment).is_none_or(|known| point >= known.points.len()) {
                let cause = format!("the manifest has no point {point} of experiment {experiment}");
                return Err(BadInput::at(self.dir.join(file).display(), cause));
            }
        }
        Ok(())
    }

    fn attempts(&self) -> HashSet<(Slot, usize)> {
        self.trials.iter().map(|trial| (trial.slot(), trial.attempt)).collect()
    }

    /// A file cut at a line end still parses, but the details show which rows it once had.
    pub(super) fn check_no_row_is_lost(&self, last_line: usize) -> Result<(), BadInput> {
        let rows = self.attempts();
        match self.details.iter().filter(|detail| !rows.contains(&attempt_of(detail))).count() {
            0 => Ok(()),
            lost => Err(BadInput::at(
                format_args!("{}:{last_line}", self.dir.join(folder::TRIALS).display()),
                format_args!(
                    "the file ends here, but lacks {lost} of the trials in {}: it was cut short, or rows were \
                     removed. Restore it, or take them again with `{}`",
                    folder::DETAILS,
                    self.resume_command()
                ),
            )),
        }
    }

    pub(super) fn drop_details_without_a_row(&mut self) {
        let rows = self.attempts();
        self.details.retain(|detail| rows.contains(&attempt_of(detail)));
    }
}
