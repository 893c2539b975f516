//! `run`: measure, predict, and write it all down.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::gate::{self, GateArgs};
use super::selection::{self, Selection};
use super::{redirection, repeat};
use crate::analyse::Summary;
use crate::exit::{BadInput, Exit};
use crate::measure::Lab;
use crate::parse::{self, Against, Draft, Entry, Variables, implied, quantity};
use crate::render::{outcome, report, summary_csv};
use crate::spec::Host;
use crate::store::pairs::Pairing;
use crate::store::{Manifest, Precision, Run, Shard, folder};
use crate::terminal::note;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlelab run                 a tour of four experiments, in under 100 s
  throttlelab run all --check     every documented claim, with verdicts
  throttlelab run spin --set limit=250m,1 --set threads=1,8
  throttlelab run convoy --set python=none,python3
  throttlelab run --set limit=500m --set threads=1,4 -- make -B -j{threads}
  throttlelab run --against ./old -- ./new input")]
#[command(group = clap::ArgGroup::new("open_ended"))]
pub struct RunArgs {
    #[command(flatten)]
    selection: Selection,
    /// Exit with 1 if an expectation fails, and with 4 if the run cannot tell
    #[arg(long)]
    check: bool,
    /// Finish the interrupted run in this folder; --set and -- give its secrets again
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["experiments", "out", "seed", "calibration", "dry_run", "shard", "precision", "threshold", "budget"])]
    resume: Option<PathBuf>,
    /// Take the run in this folder again, into a new one; --set and -- give its secrets again
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["experiments", "seed", "resume", "shard", "precision", "threshold", "budget"])]
    repeat: Option<PathBuf>,
    /// Start the programs that the folder of --repeat names without asking
    #[arg(long, requires = "repeat")]
    yes: bool,
    /// Take only part K of N of the trials; `merge` joins the parts
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<Shard>,
    /// Repeat each point until its throughput is known this well, as in 1%
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with = "shard", group = "open_ended")]
    precision: Option<f64>,
    /// The most time that --precision or --against spends on one point
    #[arg(long, value_name = "TIME", value_parser = quantity::milliseconds, default_value = "60s", requires = "open_ended")]
    budget: f64,
    /// Do not record your program before its trials; it then has no prediction
    #[arg(long)]
    no_recording: bool,
    /// Make the groups below this prepared one
    #[arg(long, value_name = "CGROUP")]
    cgroup_parent: Option<PathBuf>,
    /// Your own program; keys such as {threads} are filled into its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<String>,
    #[command(flatten)]
    gate: GateArgs,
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

impl RunArgs {
    fn manifest(&self) -> Result<Manifest> {
        let mut drafts = Draft::load_all(&self.selection.experiments)?;
        let variables = Variables::offered(&drafts, &[&self.selection.set[..], &self.program].concat());
        let mut overrides = self.selection.overrides(&variables)?;
        if !self.program.is_empty() {
            let (draft, command) = implied::program(&self.program);
            if self.selection.experiments.is_empty() {
                drafts = vec![draft];
            }
            overrides.push(command);
            // First, so that a `--set stdin` wins.
            overrides.splice(..0, redirection::input_file().as_deref().map(implied::stdin));
        }
        let budget_s = self.budget / 1000.0;
        let precision = self.precision.map(|relative| Precision { relative, budget_s });
        let mut experiments = self.selection.experiments(&drafts, &overrides, true)?;
        let mut pairing = None;
        if !self.gate.against.is_empty() {
            let against = Against::read(&self.gate.against, &variables)?;
            against.add_bases(
                &mut experiments,
                &drafts,
                &overrides,
                &selection::facts(&Host::read()?, true),
            )?;
            pairing = Some(Pairing { budget_s, thresholds: self.gate.threshold.clone() });
        }
        let manifest =
            Manifest { shard: self.shard, precision, pairing, ..self.selection.manifest_of(experiments)? };
        self.check_options_fit(&manifest)?;
        manifest.check_size()?;
        if self.check {
            parse::check_expectations_remain(&drafts, &manifest.experiments)?;
        }
        Ok(manifest)
    }

    fn check_options_fit(&self, manifest: &Manifest) -> Result<(), BadInput> {
        match manifest.pairing {
            None if self.gate.files.are_wanted() || !self.gate.against.is_empty() => Err(BadInput(
                "--markdown, --junit and --against are for a run that is begun with --against".into(),
            )),
            Some(_) if self.check => {
                Err(BadInput::at("--check", "a run with --against is judged against its base"))
            }
            _ => Ok(()),
        }
    }

    /// What is given again to a stored run, for its secrets.
    fn secrets(&self, stored: &Manifest) -> Result<(Vec<Entry>, Against), BadInput> {
        self.check_options_fit(stored)?;
        let variables = Variables::of(&stored.experiments);
        let mut overrides = self.selection.overrides(&variables)?;
        if !self.program.is_empty() {
            overrides.push(implied::program(&self.program).1);
        }
        Ok((overrides, Against::read(&self.gate.against, &variables)?))
    }

    fn begin(&self, mut manifest: Manifest) -> Result<(Lab, Run)> {
        manifest.no_recording |= self.no_recording;
        self.selection.out.as_deref().map(folder::claim).transpose()?;
        let lab = Lab::open(self.cgroup_parent.as_deref())?;
        lab.admit(&mut manifest)?;
        let run = self.selection.begin(manifest)?;
        run.save()?;
        Ok((lab, run))
    }

    fn plan_again(&self, dir: &Path) -> Result<(Manifest, Manifest)> {
        let stored = folder::read_manifest(dir)?;
        let manifest = repeat::manifest(dir, &stored, &self.selection, self.secrets(&stored)?)?;
        manifest.check_size()?;
        Ok((stored, manifest))
    }

    fn begin_again(&self, dir: &Path) -> Result<(Lab, Run)> {
        let (stored, manifest) = self.plan_again(dir)?;
        repeat::confirm(&manifest, self.yes)?;
        let (lab, mut run) = self.begin(manifest)?;
        repeat::list_differences(&stored, &run.manifest);
        run.enter_working_folder()?;
        Ok((lab, run))
    }

    fn reopen(&self, dir: &Path) -> Result<(Lab, Run)> {
        let manifest = folder::read_manifest(dir)?;
        manifest
            .check_resumable(&Host::read()?)
            .map_err(|cause| BadInput::at(format_args!("--resume {}", dir.display()), cause))?;
        let (overrides, against) = self.secrets(&manifest)?;
        let (lab, dir) = (Lab::open(self.cgroup_parent.as_deref())?, std::path::absolute(dir)?);
        let mut run = Run::resume(dir, &overrides, &against)?;
        run.manifest.no_recording |= self.no_recording;
        Ok((lab, run))
    }
}

/// Takes the trials that the run lacks, and writes it up.
pub(super) fn complete(lab: &Lab, run: &mut Run, with_report: bool) -> Result<Summary> {
    let worked = lab.complete(run, with_report);
    write_up(lab, run, worked, with_report)
}

/// However the trials ended, the summary covers those that finished.
pub(super) fn write_up(lab: &Lab, run: &Run, worked: Result<()>, with_report: bool) -> Result<Summary> {
    let summary = run.summary();
    let written = summary_csv::write(run, &summary);
    if worked.is_err() {
        let (kept, command) = (run.trials.len(), run.resume_command());
        note(format_args!("{kept} finished trials are kept. To go on: {command}"));
    }
    worked.and(written)?;
    // Drawn while this run still has the host, so that it cannot disturb the next.
    if with_report {
        lab.signals.interruptible(true, || report::write(run, &summary))??;
    }
    lab.signals.check()?;
    Ok(summary)
}

fn print_plan(manifest: &Manifest, json: bool) -> Result<Exit> {
    outcome::print_plan(manifest, true, json)?;
    if manifest.pairing.is_some() {
        let most = manifest.budget_s() * manifest.paired_points().count() as f64;
        note(format_args!(
            "That is the least. With --against it goes on until it can tell, for up to {most:.0} s."
        ));
    }
    Ok(Exit::Done)
}

pub fn execute(mut args: RunArgs, json: bool) -> Result<Exit> {
    args.gate.files.make_absolute()?;
    let (lab, mut run) = match (&args.resume, &args.repeat) {
        (Some(dir), _) => args.reopen(dir)?,
        (_, Some(dir)) if args.selection.dry_run => return print_plan(&args.plan_again(dir)?.1, json),
        (_, Some(dir)) => args.begin_again(dir)?,
        _ if args.selection.dry_run => {
            return print_plan(&args.manifest()?, json);
        }
        _ => match args.manifest()? {
            // That takes no privileges.
            manifest if !args.check && manifest.points().all(|point| point.spec.recording().is_some()) => {
                return super::predict::write_all(&args.selection, manifest, json);
            }
            manifest => args.begin(manifest)?,
        },
    };
    if run.manifest.pairing.is_some() {
        return gate::execute(&lab, &mut run, &args.gate, !args.selection.no_report, json);
    }
    let summary = complete(&lab, &mut run, !args.selection.no_report)?;
    let findings = run.findings(&summary);
    outcome::warn(&run, &summary);
    outcome::print(&run, &summary, &findings, json)?;
    if args.check && run.judged_nothing(&findings) {
        note("warning: nothing that --check could judge was measured on this host");
    }
    Ok(run.exit(&findings, args.check))
}
