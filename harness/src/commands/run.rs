//! `run`: measure, predict, and write it all down.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::outcome;
use super::selection::Selection;
use crate::exit::{BadInput, Exit};
use crate::experiment::{Draft, Entry, Setup, Value, quantity};
use crate::lab::{self, Lab};
use crate::results::{Finding, Host, Manifest, Precision, Run, Shard, Status, Summary, store};
use crate::terminal::note;
use crate::{campaign, prediction, report};

const MAX_TRIALS: usize = 1_000_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlelab run                                   a tour of four experiments, about 90 s
  throttlelab run all --check                       every documented claim, with verdicts
  throttlelab run spin --set limit=250m,1 --set threads=1,8
  throttlelab run convoy --set python=none,python3  the emulated lock beside the real one
  throttlelab run --set limit=500m --set threads=1,4 -- make -B -j{threads}")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Exit with 1 if an expectation fails, and with 4 if the run cannot tell
    #[arg(long)]
    check: bool,
    /// Finish the interrupted run in this folder
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["experiments", "set", "out", "seed", "calibration", "dry_run", "shard", "precision", "program"])]
    resume: Option<PathBuf>,
    /// Take only part K of N of the trials; `merge` joins the parts
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<Shard>,
    /// Repeat each point until its throughput is known this well, as in 1%
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with = "shard")]
    precision: Option<f64>,
    /// The most time that --precision spends on one point
    #[arg(long, value_name = "TIME", value_parser = quantity::milliseconds, default_value = "60s", requires = "precision")]
    budget: f64,
    /// Make the groups below this prepared one
    #[arg(long, value_name = "CGROUP")]
    cgroup_parent: Option<PathBuf>,
    /// Your own program; keys such as {threads} are filled into its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<String>,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let numbers = text.split_once('/').and_then(|(k, n)| k.trim().parse().ok().zip(n.trim().parse().ok()));
    let shard = numbers.map(|(index, count)| Shard { index, count });
    shard
        .filter(|shard| (1..=shard.count).contains(&shard.index))
        .ok_or("write K/N with K from 1 to N, as in 2/3")
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| *percent > 0.0 && *percent < 100.0)
        .map(|percent| percent / 100.0)
        .ok_or("write a percentage, as in 1%")
}

impl Args {
    fn manifest(&self) -> Result<Manifest> {
        let (mut drafts, mut overrides) = (self.selection.drafts()?, self.selection.overrides()?);
        if let Some(program) = self.program.first() {
            if self.selection.experiments.is_empty() {
                let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
                drafts = vec![Draft::of_kind(if name.is_empty() { "command" } else { &name }, "command")];
            }
            overrides.push(Entry::fixed(
                "command",
                Value::Words(self.program.clone()),
                &format!("-- {program}"),
            ));
        }
        let precision = self.precision.map(|relative| Precision { relative, budget_s: self.budget / 1000.0 });
        let manifest =
            Manifest { shard: self.shard, precision, ..self.selection.manifest(&drafts, &overrides, true)? };
        let written: usize = drafts.iter().map(|draft| draft.expectations.len()).sum();
        match manifest.experiments.iter().map(|experiment| experiment.expectations.len()).sum() {
            kept if !self.check || kept == written => {}
            0 => {
                return Err(
                    BadInput::at("--check", "--set leaves no point that an expectation is about").into()
                );
            }
            kept => {
                note(format_args!("warning: --set leaves points for only {kept} of {written} expectations"))
            }
        }
        let points = manifest.experiments.iter().flat_map(|experiment| &experiment.points);
        match points.map(|point| point.settings.count("repetitions")).sum() {
            0..=MAX_TRIALS => Ok(manifest),
            trials => Err(BadInput::at(
                "`repetitions`",
                format_args!("{trials} trials; at most {MAX_TRIALS} are allowed"),
            )
            .into()),
        }
    }

    fn begin(&self, mut manifest: Manifest) -> Result<(Lab, Run)> {
        self.selection.out.as_deref().map(store::claim).transpose()?;
        let lab = Lab::open(self.cgroup_parent.as_deref())?;
        admit(&lab, &mut manifest)?;
        let run = self.selection.begin(manifest)?;
        run.save()?;
        Ok((lab, run))
    }

    fn reopen(&self, dir: &Path) -> Result<(Lab, Run)> {
        let manifest = store::read_manifest(dir)?;
        let refused = |cause| Err(BadInput::at(format_args!("--resume {}", dir.display()), cause).into());
        if manifest.cgroup_version.is_none() {
            return refused("it holds a prediction, which has no trials to finish");
        }
        let host = Host::read()?;
        if (&host.kernel, &host.cpu, &host.usable_cpus)
            != (&manifest.host.kernel, &manifest.host.cpu, &manifest.host.usable_cpus)
        {
            return refused(
                "it was begun with another kernel or other CPUs, and trials of the two must not be mixed",
            );
        }
        Ok((Lab::open(self.cgroup_parent.as_deref())?, Run::reopen(dir)?))
    }
}

/// Records where the run measures. A point whose limit could not bind here is predicted only; if
/// that leaves none, it is an error.
pub(super) fn admit(lab: &Lab, manifest: &mut Manifest) -> Result<()> {
    manifest.cgroup_version = Some(lab.site.version());
    manifest.confinement = Some(lab.site.confinement().into());
    let (mut refusal, mut supported) = (None, 0);
    for point in
        manifest.experiments.iter_mut().flat_map(|e| &mut e.points).filter(|p| p.predicted_only.is_none())
    {
        let scenario = Setup::of(&point.settings, &manifest.host, 0)?.scenario;
        let mut resized = scenario.clone();
        resized.bandwidth.quota =
            scenario.bandwidth.change.map_or(scenario.bandwidth.quota, |(_, quota)| quota);
        match [scenario, resized].iter().try_for_each(|scenario| lab.site.supports(&lab::limits(scenario))) {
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

fn work(lab: &Lab, run: &mut Run, with_timelines: bool) -> Result<()> {
    note(match lab.site.version() {
        1 => format!(
            "Measuring on cgroup v1, where this host has its cpu controller; CPUs are set by {}.",
            lab.site.confinement()
        ),
        _ => format!("Measuring on cgroup v2; CPUs are set by {}.", lab.site.confinement()),
    });
    if run.trials.is_empty() {
        lab.calibrate(&mut run.manifest)?;
        run.predictions = prediction::of_all_points(&run.manifest, || lab.signals.check().is_err());
        lab.signals.check()?;
        run.save()?;
    }
    campaign::measure(lab, run)?;
    if with_timelines && run.manifest.shard.is_none_or(|shard| shard.index == 1) {
        campaign::draw_timelines(Some(lab), run)?;
    }
    Ok(())
}

/// Takes the trials that the run lacks. However that ends, the summary covers those that finished.
pub(super) fn complete(lab: &Lab, run: &mut Run, with_report: bool) -> Result<Summary> {
    let worked = work(lab, run, with_report);
    let summary = run.summary();
    let written = run.write_summary(&summary);
    if worked.is_err() {
        let (kept, dir) = (run.trials.len(), run.dir.display());
        note(format_args!("{kept} finished trials are kept. To go on: throttlelab run --resume {dir}"));
    }
    worked.and(written)?;
    // Drawn while this run still has the host, so that it cannot disturb the next.
    if with_report {
        report::write(run, &summary)?;
    }
    lab.signals.check()?;
    Ok(summary)
}

fn verdict(run: &Run, findings: &[Finding], check: bool) -> Exit {
    let with = |status| run.trials.iter().filter(move |trial| trial.status == status);
    for (status, advice) in
        [(Status::Noisy, "stayed noisy and cannot pass a gate"), (Status::Failed, "failed")]
    {
        if let Some(first) = with(status).next() {
            note(format_args!(
                "warning: {} trials {advice}; the first: {}",
                with(status).count(),
                first.note
            ));
        }
    }
    if with(Status::Failed).next().is_some() {
        Exit::Broken
    } else if check && findings.iter().any(Finding::fails) {
        Exit::GateFailed
    } else if check && (findings.iter().any(Finding::undecided) || with(Status::Noisy).next().is_some()) {
        Exit::Inconclusive
    } else {
        Exit::Done
    }
}

pub fn execute(args: Args, json: bool) -> Result<Exit> {
    let (lab, mut run) = match &args.resume {
        Some(dir) => args.reopen(dir)?,
        None if args.selection.dry_run => {
            return outcome::print_plan(&args.manifest()?, true, json).map(|()| Exit::Done);
        }
        None => args.begin(args.manifest()?)?,
    };
    let summary = complete(&lab, &mut run, !args.selection.no_report)?;
    let findings = run.findings(&summary);
    outcome::print(&run, &summary, &findings, json)?;
    Ok(verdict(&run, &findings, args.check))
}
