//! A run in pairs. Each experiment has a twin, its base, with the same number of points. A pair is the
//! two trials of one point, repetition and attempt.

use std::collections::{HashMap, HashSet};
use std::f64::consts::{GOLDEN_RATIO, SQRT_2};

use serde::{Deserialize, Serialize};

use super::{Manifest, Reading, Run, STOPPED, Shard, Slot, Status, Trial};
use crate::stats::{Look, next_look};

/// The note of a sound trial whose partner was disturbed, failed or got lost.
pub const PARTNER_DISCARDED: &str = "the other trial of its pair did not count";
/// Even where they overrun the budget, since an interval takes two pairs.
const LEAST_TRIALS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    /// The most seconds for one point, over all shards.
    pub budget_s: f64,
    /// Each `--threshold`, as it was typed.
    pub thresholds: Vec<String>,
}

/// A point of an experiment, and the same point of its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PairedPoint {
    pub base: usize,
    pub new: usize,
    pub point: usize,
}

impl PairedPoint {
    /// The base's, then the new side's.
    pub fn slots(self, repetition: usize) -> [Slot; 2] {
        [self.base, self.new].map(|experiment| Slot { experiment, point: self.point, repetition })
    }
}

/// How far a point has got.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The repetitions that count.
    pub done: HashSet<usize>,
    /// How often each repetition was begun.
    pub attempts: HashMap<usize, usize>,
    pub spent_s: f64,
    pub failed: bool,
    trials: usize,
}

impl Tally {
    pub fn add(&mut self, trial: &Trial) {
        let attempts = self.attempts.entry(trial.repetition).or_default();
        *attempts = (trial.attempt + 1).max(*attempts);
        self.failed |= trial.status == Status::Failed;
        if trial.counts() {
            self.done.insert(trial.repetition);
        }
        if trial.note != STOPPED {
            self.trials += 1;
            self.spent_s += trial.readings.get(&Reading::TrialMs).map_or(0.0, |ms| ms / 1e3);
        }
    }

    pub fn pairs(&self) -> usize {
        self.done.len()
    }

    /// The mean seconds of a pair.
    pub fn pair_s(&self) -> f64 {
        2.0 * self.spent_s / self.trials.max(1) as f64
    }
}

impl Manifest {
    pub(super) fn check_sides(&self) -> Result<(), String> {
        for experiment in &self.experiments {
            let Some(base) = &experiment.base else { continue };
            let fits = |new: &crate::parse::Experiment| {
                new.base.is_none() && new.points.len() == experiment.points.len()
            };
            if self.pairing.is_none() || !self.experiments.get(base.of).is_some_and(fits) {
                return Err(format!("{:?} is not the base of experiment {}", experiment.name, base.of));
            }
        }
        if !self.experiments.is_sorted_by_key(|experiment| experiment.base.is_some()) {
            return Err("the bases must be listed last".into());
        }
        match &self.pairing {
            Some(pairing) if pairing.budget_s < 0.0 => Err("budget_s cannot be below 0".into()),
            _ => Ok(()),
        }
    }

    /// Whether this host can measure them or not.
    pub fn paired_points(&self) -> impl Iterator<Item = PairedPoint> {
        self.experiments.iter().enumerate().flat_map(|(base, experiment)| {
            let sides = experiment.base.iter().map(|side| side.of);
            sides.flat_map(move |new| {
                (0..experiment.points.len()).map(move |point| PairedPoint { base, new, point })
            })
        })
    }

    /// Why the base, and why the new side, cannot be measured here.
    pub fn out_of_reach(&self, at: PairedPoint) -> [Option<&str>; 2] {
        [at.base, at.new].map(|side| self.experiments[side].points[at.point].predicted_only.as_deref())
    }

    /// Its speed sizes both sides' operations, or a slower interpreter would do less and look as fast.
    pub fn interpreter_of_base(&self, slot: Slot) -> Option<&str> {
        let base = self
            .experiments
            .iter()
            .find(|other| other.base.as_ref().is_some_and(|base| base.of == slot.experiment))?;
        base.points[slot.point].spec.python()
    }

    /// The sides of a pair share the phases of their periods. From pair to pair these move on by
    /// irrational steps, so that even a few pairs cover the period evenly.
    pub fn phases_of(&self, slot: Slot) -> Option<[f64; 2]> {
        // An older kernel keeps a pod's periods in step with its container's, and so must a pair.
        if self.spec(slot).limits.pod.is_some() && !self.host.machine().kernel.offsets_periods() {
            return None;
        }
        let count = (self.seed_of(0) + slot.repetition as u64) as f64;
        self.pairing.is_some().then(|| [GOLDEN_RATIO, SQRT_2].map(|step| (count * step).fract()))
    }

    /// Of one point, in this run or shard.
    pub fn budget_s(&self) -> f64 {
        self.pairing.as_ref().map_or(0.0, |pairing| pairing.budget_s)
            / self.shard.map_or(1, |shard| shard.count) as f64
    }

    /// Repetitions go to the shards two at a time, since two have the sides in both orders.
    pub fn next_repetition(&self, tally: &Tally) -> usize {
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 1, count: 1 });
        let mut repetition = 2 * (index - 1);
        while tally.done.contains(&repetition) {
            repetition += if repetition.is_multiple_of(2) { 1 } else { 2 * count - 1 };
        }
        repetition
    }

    /// Whether the point gets no more pairs, whatever they show.
    pub fn is_over(&self, tally: &Tally) -> bool {
        let is_spent = tally.trials >= LEAST_TRIALS && tally.spent_s + tally.pair_s() > self.budget_s();
        is_spent || tally.failed || !self.shard_calibrations.is_empty()
    }

    /// The least number of pairs, from `pairs` on, at which the point may stop early. A shard never does:
    /// it sees only part of the evidence.
    pub fn next_stop(&self, at: PairedPoint, pairs: usize) -> Option<usize> {
        let least = self.experiments[at.new].points[at.point].spec.repetitions;
        if self.shard.is_some() { None } else { next_look(pairs.max(least)) }
    }

    /// `None` where the run was cut short between two looks.
    pub fn look(&self, at: PairedPoint, tally: &Tally) -> Option<Look> {
        if self.is_over(tally) {
            Some(Look::Last)
        } else {
            (self.next_stop(at, tally.pairs()) == Some(tally.pairs())).then_some(Look::Early)
        }
    }
}

impl Run {
    /// Of each point that can be measured on both sides, in their order.
    pub fn tallies(&self) -> Vec<(PairedPoint, Tally)> {
        let manifest = &self.manifest;
        let mut by_point = HashMap::<_, Tally>::new();
        for trial in &self.trials {
            by_point.entry((self.new_experiment(trial), trial.point)).or_default().add(trial);
        }
        let measured = manifest.paired_points().filter(|&at| manifest.out_of_reach(at) == [None, None]);
        measured.map(|at| (at, by_point.remove(&(at.new, at.point)).unwrap_or_default())).collect()
    }

    fn new_experiment(&self, trial: &Trial) -> usize {
        self.manifest.experiments[trial.experiment].base.as_ref().map_or(trial.experiment, |base| base.of)
    }

    /// Whether a point has budget left.
    pub fn lacks_pairs(&self) -> bool {
        self.tallies().iter().any(|(_, tally)| !self.manifest.is_over(tally))
    }

    /// A trial whose partner's row was lost or struck out does not count, so that the pair is taken again.
    pub(super) fn discard_half_pairs(&mut self) {
        if self.manifest.pairing.is_none() {
            return;
        }
        let pair_of =
            |trial: &Trial| (self.new_experiment(trial), trial.point, trial.repetition, trial.attempt);
        let pairs: Vec<_> = self.trials.iter().map(pair_of).collect();
        let mut counted = HashMap::<_, usize>::new();
        for (pair, trial) in pairs.iter().zip(&self.trials) {
            *counted.entry(pair).or_default() += usize::from(trial.counts());
        }
        for (pair, trial) in pairs.iter().zip(&mut self.trials) {
            if trial.counts() && counted[pair] < 2 {
                (trial.status, trial.note) = (Status::Disturbed, PARTNER_DISCARDED.into());
            }
        }
    }

    /// The run as if its base had not been measured, to set beside other runs.
    pub fn without_base(mut self) -> Self {
        self.manifest.experiments.retain(|experiment| experiment.base.is_none());
        // The bases are listed last.
        let kept = self.manifest.experiments.len();
        self.trials.retain(|trial| trial.experiment < kept);
        self.details.retain(|detail| detail.experiment < kept);
        self
    }
}
