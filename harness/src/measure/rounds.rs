//! Taking all the trials of a run: their order, reruns of disturbed ones, and when to stop.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use throttlelab_workloads::time::seconds;

use crate::measure::Measurement;
use crate::spec::{Detail, Metric, Metrics, TrialFigures};
use crate::stats::{precise_enough, rounded};
use crate::store::{Manifest, Reading, Run, STOPPED, Slot, Status, Trial};
use crate::terminal;

const ATTEMPTS: usize = 3;
/// After this many trials in a row stay disturbed, the host is busy for good and reruns only cost time.
const HOPELESS: usize = 3;
/// A program that fails this often at a point is not tried there again.
const MOST_FAILURES: usize = 2;

pub(super) const MOST_STOPS: usize = 10;

/// What takes a trial. Tests have their own, which needs no kernel.
pub trait TrialRunner {
    fn take(&self, manifest: &Manifest, slot: Slot) -> Result<Measurement>;
}

/// A bar on a terminal, and a line now and then anywhere else. It draws only between trials.
pub(super) struct Progress {
    bar: ProgressBar,
    began: Instant,
    total_s: f64,
    done_s: f64,
    last_line: Option<Instant>,
}

impl Progress {
    pub(super) fn new(total_s: f64) -> Result<Self> {
        let bar = ProgressBar::new(1000).with_style(ProgressStyle::with_template("{bar:24} {wide_msg}")?);
        Ok(Self { bar, began: Instant::now(), total_s, done_s: 0.0, last_line: None })
    }

    pub(super) fn show(&mut self, next: &str, next_s: f64) {
        let pace = if self.done_s > 0.0 { self.began.elapsed().as_secs_f64() / self.done_s } else { 1.0 };
        let left = HumanDuration(Duration::from_secs_f64((self.total_s - self.done_s).max(next_s) * pace));
        if std::io::stderr().is_terminal() {
            self.bar.set_position((1000.0 * self.done_s / self.total_s) as u64);
            self.bar.set_message(format!("{left} left: {next}"));
        } else if self.last_line.is_none_or(|line| line.elapsed() > Duration::from_secs(15)) {
            terminal::note(format_args!("{left} left: {next}"));
            self.last_line = Some(Instant::now());
        }
        self.done_s += next_s;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Measurement {
    pub fn into_trial(
        self,
        manifest: &Manifest,
        slot: Slot,
        attempt: usize,
        status: Status,
        note: String,
    ) -> (Trial, Detail) {
        let TrialFigures { metrics, lower_bounds, detail } = self.figures;
        // As they will be read back, so that `report` arrives at the very same figures.
        let metrics = metrics.into_iter().map(|(metric, value)| (metric, rounded(value)));
        let trial = Trial {
            experiment: slot.experiment,
            point: slot.point,
            repetition: slot.repetition,
            attempt,
            seed: manifest.seed_of(slot.repetition),
            status,
            note,
            metrics: if status == Status::Failed { Metrics::new() } else { metrics.collect() },
            lower_bounds,
            readings: self.readings,
        };
        (trial, detail)
    }
}

struct Rounds<'a> {
    runner: &'a dyn TrialRunner,
    run: &'a mut Run,
    progress: Progress,
    noisy_in_a_row: usize,
    /// Indexes into the run's trials, by experiment and point.
    taken: HashMap<(usize, usize), Vec<usize>>,
}

impl Rounds<'_> {
    fn trials_at(&self, slot: Slot) -> impl Iterator<Item = &Trial> + Clone {
        self.taken
            .get(&(slot.experiment, slot.point))
            .into_iter()
            .flatten()
            .map(|&index| &self.run.trials[index])
    }

    fn is_open(&self, slot: Slot) -> bool {
        let settled =
            self.trials_at(slot).any(|trial| trial.slot() == slot && trial.status != Status::Disturbed);
        !settled
            && self.trials_at(slot).filter(|trial| trial.status == Status::Failed).count() < MOST_FAILURES
    }

    /// Round by round, each in a new order, so that drift falls on all points alike.
    fn take_all(&mut self, mut slots: Vec<Slot>) -> Result<()> {
        let first = slots.first().map_or(0, |slot| slot.repetition);
        slots.shuffle(&mut Pcg64Mcg::seed_from_u64(self.run.manifest.seed_of(first)));
        slots.sort_by_key(|slot| slot.repetition);
        for slot in slots {
            let experiment = &self.run.manifest.experiments[slot.experiment];
            let label = format!("{} {}", experiment.name, experiment.label(slot.point));
            self.progress.show(&label, self.run.manifest.seconds_for(&[slot]));
            while self.is_open(slot) {
                self.attempt(slot).with_context(|| label.trim_end().to_owned())?;
            }
        }
        Ok(())
    }

    fn attempt(&mut self, slot: Slot) -> Result<()> {
        let manifest = &self.run.manifest;
        let attempt = self.trials_at(slot).filter(|trial| trial.slot() == slot).count();
        let measured = self.runner.take(manifest, slot)?;
        let stopped_before =
            self.trials_at(slot).filter(|trial| trial.slot() == slot && trial.note == STOPPED).count();
        let (status, note) = match (measured.failure.clone(), measured.disturbance.clone()) {
            _ if measured.stopped && stopped_before < MOST_STOPS => (Status::Disturbed, STOPPED.into()),
            _ if measured.stopped => (Status::Failed, STOPPED.into()),
            (Some(cause), _) => (Status::Failed, self.run.keep_failure(slot, &cause, &measured.output)?),
            (_, Some(cause)) if attempt - stopped_before + 1 < ATTEMPTS && self.noisy_in_a_row < HOPELESS => {
                (Status::Disturbed, cause)
            }
            // It counts, so its remark holds too.
            (_, Some(cause)) if let Some(remark) = &measured.remark => {
                (Status::Noisy, format!("{cause}; {remark}"))
            }
            (_, Some(cause)) => (Status::Noisy, cause),
            _ => (Status::Ok, measured.remark.clone().unwrap_or_default()),
        };

        self.noisy_in_a_row =
            if status == Status::Ok { 0 } else { self.noisy_in_a_row + usize::from(status == Status::Noisy) };
        self.run.add_trials([measured.into_trial(manifest, slot, attempt, status, note)])?;
        self.taken.entry((slot.experiment, slot.point)).or_default().push(self.run.trials.len() - 1);
        Ok(())
    }

    /// One more repetition of each point whose throughput is not yet known well enough.
    fn refinements(&self, points: &[Slot]) -> Vec<Slot> {
        let Some(precision) = self.run.manifest.precision else { return Vec::new() };
        let wanted = |&first: &Slot| {
            let trials = self.trials_at(first);
            let counted = trials.clone().filter(|trial| trial.counts());
            let values: Vec<f64> =
                counted.filter_map(|trial| trial.metrics.get(&Metric::Throughput).copied()).collect();
            let warmup = seconds(self.run.manifest.spec(first).warmup);
            let windows = trials.clone().filter_map(|trial| trial.readings.get(&Reading::WindowUsec));
            let spent: f64 = windows.map(|window| warmup + window / 1e6).sum();
            let settled = trials.filter(|trial| trial.status != Status::Disturbed);
            let next = Slot { repetition: settled.map(|trial| trial.repetition + 1).max()?, ..first };
            (spent < precision.budget_s && !precise_enough(&values, precision.relative) && self.is_open(next))
                .then_some(next)
        };
        points.iter().filter_map(wanted).collect()
    }
}

/// Takes every trial that the run lacks. Each is on disk before the next one starts.
pub fn take_missing(runner: &dyn TrialRunner, run: &mut Run) -> Result<()> {
    let mut taken = HashMap::<_, Vec<usize>>::new();
    for (index, trial) in run.trials.iter().enumerate() {
        taken.entry((trial.experiment, trial.point)).or_default().push(index);
    }
    let slots = run.manifest.slots();
    let mut rounds = Rounds { runner, run, progress: Progress::new(0.0)?, noisy_in_a_row: 0, taken };
    let points: Vec<Slot> = slots.iter().copied().filter(|slot| slot.repetition == 0).collect();
    let mut round: Vec<Slot> = slots.into_iter().filter(|&slot| rounds.is_open(slot)).collect();
    loop {
        rounds.progress.total_s += rounds.run.manifest.seconds_for(&round);
        rounds.take_all(round)?;
        round = rounds.refinements(&points);
        if round.is_empty() {
            return Ok(());
        }
    }
}
