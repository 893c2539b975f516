//! Taking a run's trials in pairs: their order, retakes of disturbed pairs, and when to ask for a verdict.

use std::collections::HashSet;

use anyhow::{Context, Result};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::rounds::{MOST_STOPS, Progress, TrialRunner};
use crate::store::pairs::{PARTNER_DISCARDED, PairedPoint, Tally};
use crate::store::{Manifest, Run, STOPPED, Slot, Status};

/// Names the points whose verdict is not safe yet.
pub type Undecided<'a> = dyn Fn(&Run) -> Vec<PairedPoint> + 'a;

/// Two repetitions in a row have the sides in both orders, and the seed decides which comes first.
fn in_order(manifest: &Manifest, at: PairedPoint, repetition: usize) -> [Slot; 2] {
    let mut random = Pcg64Mcg::seed_from_u64(manifest.seed_of(repetition / 2) << 32 | at.point as u64);
    let [base, new] = at.slots(repetition);
    if random.random::<bool>() == repetition.is_multiple_of(2) { [base, new] } else { [new, base] }
}

/// Takes one pair, and stores it whole. Nothing is written between its trials, so that they lie close.
fn attempt(runner: &dyn TrialRunner, run: &mut Run, at: PairedPoint, tally: &mut Tally) -> Result<()> {
    let (manifest, repetition) = (&run.manifest, run.manifest.next_repetition(tally));
    let attempt = tally.attempts.get(&repetition).copied().unwrap_or(0);
    let stops = run.trials.iter().rev().take_while(|trial| trial.note == STOPPED).count();
    let mut trials = Vec::new();
    for slot in in_order(manifest, at, repetition) {
        let measured = runner.take(manifest, slot)?;
        let (status, note) = match (&measured.failure, &measured.disturbance) {
            _ if measured.stopped && stops < MOST_STOPS => (Status::Disturbed, STOPPED.into()),
            _ if measured.stopped => (Status::Failed, STOPPED.into()),
            (Some(cause), _) => (Status::Failed, run.keep_failure(slot, cause, &measured.output)?),
            (_, Some(cause)) => (Status::Disturbed, cause.clone()),
            _ => (Status::Ok, measured.remark.clone().unwrap_or_default()),
        };
        trials.push(measured.into_trial(manifest, slot, attempt, status, note));
        if status != Status::Ok {
            if let [(first, _), (second, _)] = &mut trials[..] {
                let note = if second.note == STOPPED { STOPPED } else { PARTNER_DISCARDED };
                (first.status, first.note) = (Status::Disturbed, note.into());
            }
            break;
        }
    }
    trials.iter().for_each(|(trial, _)| tally.add(trial));
    run.add_trials(trials)
}

/// Takes pairs until each point is decided or has spent its budget.
pub fn take_missing(runner: &dyn TrialRunner, run: &mut Run, undecided: &Undecided) -> Result<()> {
    let budget_s = run.manifest.budget_s();
    let left_s = run.tallies().iter().map(|(_, tally)| (budget_s - tally.spent_s).max(0.0)).sum();
    let (mut progress, mut random) = (Progress::new(left_s)?, Pcg64Mcg::seed_from_u64(run.manifest.seed));
    loop {
        let wanted: HashSet<_> = undecided(run).into_iter().collect();
        // Each with the number of pairs at which it is judged again.
        let mut open: Vec<_> = (run.tallies().into_iter())
            .filter(|(at, tally)| wanted.contains(at) && !run.manifest.is_over(tally))
            .map(|(at, tally)| (at, run.manifest.next_stop(at, tally.pairs() + 1), tally))
            .collect();
        if open.is_empty() {
            return Ok(());
        }
        while !open.is_empty() {
            open.shuffle(&mut random);
            for (at, _, tally) in &mut open {
                let experiment = &run.manifest.experiments[at.new];
                let label =
                    format!("{} {}", experiment.name, experiment.label(at.point)).trim_end().to_owned();
                progress.show(&format!("{label}, pair {}", tally.pairs() + 1), tally.pair_s());
                attempt(runner, run, *at, tally).context(label)?;
            }
            open.retain(|(_, stop, tally)| *stop != Some(tally.pairs()) && !run.manifest.is_over(tally));
        }
    }
}
