//! Joining the shards of one run.

use std::collections::HashSet;
use std::path::PathBuf;

use super::{Manifest, Outputs, Run, Status};
use crate::exit::BadInput;
use crate::parse::Experiment;

pub struct Merged {
    pub run: Run,
    /// What the shards kept beside their raw data.
    pub files: Outputs,
    /// Each shard whose host is not like the first's, with what differs.
    pub unlike_hosts: Vec<String>,
}

fn experiment_difference(first: &Experiment, other: &Experiment) -> String {
    let name = &first.name;
    let points = first.points.iter().zip(&other.points).enumerate();
    let Some((index, (ours, theirs))) = points.into_iter().find(|(_, (ours, theirs))| ours != theirs) else {
        return format!("the points, title or expectations of {name} differ");
    };
    match first.keys().find(|key| ours.settings.of(key) != theirs.settings.of(key)) {
        Some(key) => format!("{} differs at point {index} of {name}", key.name),
        None => format!("only one of the hosts can measure point {index} of {name}"),
    }
}

fn plan_difference(first: &Manifest, other: &Manifest) -> Option<String> {
    let names = |manifest: &Manifest| manifest.experiments.iter().map(|e| e.name.clone()).collect::<Vec<_>>();
    let count = |manifest: &Manifest| manifest.shard.map_or(1, |shard| shard.count);
    if count(first) != count(other) {
        Some(format!("one is of {} shards, the other of {}", count(first), count(other)))
    } else if first.format_version != other.format_version {
        Some("releases that count work differently took them".into())
    } else if first.seed != other.seed {
        Some(format!("their seeds are {} and {}", first.seed, other.seed))
    } else if first.precision != other.precision {
        Some("their precision differs".into())
    } else if first.pairing != other.pairing {
        Some("their --against, --threshold or --budget differs".into())
    } else if names(first) != names(other) {
        Some(format!("one runs {}, the other {}", names(first).join(", "), names(other).join(", ")))
    } else {
        let (first, other) = first
            .experiments
            .iter()
            .zip(&other.experiments)
            .find(|(a, b)| Experiment { file: a.file.clone(), ..(*b).clone() } != **a)?;
        Some(experiment_difference(first, other))
    }
}

fn index_of(shard: &Run) -> usize {
    shard.manifest.shard.map_or(0, |shard| shard.index)
}

/// Everything that keeps these shards, sorted by index, from being the whole run.
fn gaps(shards: &[Run], count: usize) -> Vec<String> {
    const NAMED: usize = 20;
    let mut gaps = Vec::new();
    let absent = (1..=count).filter(|&index| shards.binary_search_by_key(&index, index_of).is_err());
    gaps.extend(absent.take(NAMED).map(|index| format!("shard {index}/{count} is missing")));
    for [one, other] in shards.array_windows().filter(|[one, other]| index_of(one) == index_of(other)) {
        let (index, one, other) = (index_of(one), one.dir.display(), other.dir.display());
        gaps.push(format!("shard {index}/{count} is doubled: {one} and {other}"));
    }
    for shard in shards {
        // A run gives up on a point that keeps failing; that is a result, and no gap.
        let failed = shard.trials.iter().filter(|trial| trial.status == Status::Failed);
        let failing: HashSet<_> = failed.map(|trial| (trial.experiment, trial.point)).collect();
        let untaken =
            shard.untaken().iter().filter(|slot| !failing.contains(&(slot.experiment, slot.point))).count();
        let (index, dir, resume) = (index_of(shard), shard.dir.display(), shard.resume_command());
        if untaken > 0 {
            gaps.push(format!(
                "shard {index}/{count} lacks {untaken} of its trials; finish it with `{resume}`"
            ));
        }
        if shard.lacks_pairs() {
            gaps.push(format!("shard {index}/{count} has not spent its budget; finish it with `{resume}`"));
        }
        let whole: HashSet<_> =
            Manifest { shard: None, ..shard.manifest.clone() }.slots().into_iter().collect();
        let own: HashSet<_> = shard.manifest.slots().into_iter().collect();
        if shard.trials.iter().any(|trial| whole.contains(&trial.slot()) && !own.contains(&trial.slot())) {
            gaps.push(format!("{dir} holds trials that belong to another shard"));
        }
    }
    gaps
}

/// The whole run, to be saved in `dir`.
pub fn merge(mut shards: Vec<Run>, dir: PathBuf) -> Result<Merged, BadInput> {
    shards.sort_by_key(index_of);
    let first = shards.first().ok_or_else(|| BadInput("there is no shard to merge".into()))?;
    let whole_run = || BadInput::at(first.dir.display(), "it is a whole run, not one taken with --shard K/N");
    let count = first.manifest.shard.ok_or_else(whole_run)?.count;
    let mut unlike_hosts = Vec::new();
    for other in &shards[1..] {
        let both = format!("{} and {}", first.dir.display(), other.dir.display());
        if let Some(difference) = plan_difference(&first.manifest, &other.manifest) {
            return Err(BadInput(format!("{both} are shards of different plans: {difference}")));
        }
        let differences = first.manifest.host_differences(&other.manifest);
        if !differences.is_empty() {
            unlike_hosts.push(format!("{both} ran on unlike hosts ({})", differences.join("; ")));
        }
    }
    let gaps = gaps(&shards, count);
    if !gaps.is_empty() {
        return Err(BadInput(format!("cannot merge:\n  {}", gaps.join("\n  "))));
    }

    let manifest = Manifest {
        shard: None,
        started: shards.iter().map(|shard| &shard.manifest.started).min().cloned().unwrap_or_default(),
        shard_calibrations: shards.iter().map(|shard| shard.manifest.calibration.clone()).collect(),
        ..first.manifest.clone()
    };
    // Of files with one name the first shard's is written last, since its predictions are the ones kept.
    let files = shards.iter().rev().map(Run::kept_files).collect::<Result<_, _>>()?;
    let mut run = Run::empty(dir, manifest);
    for shard in shards {
        run.trials.extend(shard.trials);
        run.details.extend(shard.details);
        run.predictions.extend(shard.predictions);
        run.timelines.extend(shard.timelines);
    }
    run.trials.sort_by_key(|trial| (trial.slot(), trial.attempt));
    if let Some([doubled, _]) = run
        .trials
        .array_windows()
        .find(|[one, next]| one.slot() == next.slot() && one.attempt == next.attempt)
    {
        let (repetition, point) = (doubled.repetition, doubled.point);
        return Err(BadInput(format!(
            "cannot merge: two shards took repetition {repetition} of point {point}"
        )));
    }
    // Several shards may have predicted or traced a point; the first one's is kept.
    run.predictions.sort_by_key(|line| (line.experiment, line.point));
    run.predictions.dedup_by_key(|line| (line.experiment, line.point));
    run.timelines.sort_by_key(|line| (line.experiment, line.point, line.measured.is_none()));
    run.timelines.dedup_by_key(|line| (line.experiment, line.point));
    Ok(Merged { run, files, unlike_hosts })
}
