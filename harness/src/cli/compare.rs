//! `compare BASE NEW`, and `compare DIR` for a run in pairs.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::analyse::compare::thresholds::{self, Percent, ThresholdOption};
use crate::analyse::compare::{Comparison, Options, pairs};
use crate::exit::{BadInput, Exit};
use crate::parse::keys_of;
use crate::render::export::{junit, markdown};
use crate::store::Run;
use crate::{render, terminal};

#[derive(clap::Args)]
#[command(mut_arg("drift", |arg| arg.requires("new")), mut_arg("ignore", |arg| arg.requires("new")))]
pub struct CompareArgs {
    /// The results folder to compare against; alone, a folder from `run --against`
    base: PathBuf,
    /// The results folder to judge
    new: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
    /// Pass although points of BASE are missing from NEW
    #[arg(long, requires = "new")]
    allow_missing: bool,
    /// Show every metric, not only those that are gated or changed
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    files: VerdictFiles,
}

#[derive(clap::Args)]
pub struct VerdictFiles {
    /// Also write the verdicts as Markdown, for a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Also write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl VerdictFiles {
    pub fn are_wanted(&self) -> bool {
        self.markdown.is_some() || self.junit.is_some()
    }

    /// Prints the verdicts, and writes the files that were asked for.
    pub fn deliver(&self, comparison: &Comparison, all: bool, json: bool) -> Result<()> {
        if json { terminal::print_json(comparison) } else { render::comparison::print(comparison, all) }?;
        let write =
            |path: &PathBuf, text| fs::write(path, text).map_err(|error| BadInput::at(path.display(), error));
        self.markdown.as_ref().map(|path| write(path, markdown::comparison(comparison))).transpose()?;
        self.junit.as_ref().map(|path| write(path, junit::comparison(comparison))).transpose()?;
        Ok(())
    }

    /// A run calls it before it measures, so that a wrong path does not cost its verdict.
    pub fn make_folders(&self) -> Result<(), BadInput> {
        for folder in self.markdown.iter().chain(&self.junit).filter_map(|path| path.parent()) {
            fs::create_dir_all(folder).map_err(|error| BadInput::at(folder.display(), error))?;
        }
        Ok(())
    }

    /// For a run that moves to another working folder.
    pub fn make_absolute(&mut self) -> std::io::Result<()> {
        for path in self.markdown.iter_mut().chain(&mut self.junit) {
            *path = std::path::absolute(&path)?;
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Judging {
    /// The least change that matters: 5%, or for one metric latency_p99=20%, latency_p99=20%,2ms
    /// (with a floor) or latency_p99=off. Naming a metric gates it [default: 3%; more for latencies]
    #[arg(long, value_name = "[METRIC=]PERCENT[,FLOOR]")]
    threshold: Vec<ThresholdOption>,
    /// How much like runs on this host differ beyond what their trials show (a standard deviation)
    #[arg(long, value_name = "PERCENT", default_value = "0.5%")]
    drift: Percent,
    /// Match points although they differ in this key
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    ignore: Vec<String>,
}

impl Judging {
    pub fn options<'a>(self, runs: impl IntoIterator<Item = &'a Run>) -> Result<Options, BadInput> {
        let keys = keys_of(runs.into_iter().flat_map(|run| &run.manifest.experiments));
        if let Some(name) = self.ignore.iter().find(|name| !keys.iter().any(|key| key.name == *name)) {
            return Err(BadInput::at(format_args!("--ignore {name}"), "no experiment has such a key"));
        }
        Ok(Options {
            rules: thresholds::rules(&self.threshold, false),
            drift: self.drift.0,
            ignored: self.ignore,
        })
    }
}

pub fn execute(args: CompareArgs, json: bool) -> Result<Exit> {
    let comparison = match &args.new {
        Some(new) => {
            let open = |dir| Run::open_measured(dir).map(Run::without_base);
            let (base, new) = rayon::join(|| open(&args.base), || open(new));
            let (base, new) = (base?, new?);
            Comparison::of(&base, &new, &args.judging.options([&base, &new])?, args.allow_missing)
        }
        None => {
            let run = Run::open_measured(&args.base)?;
            if run.manifest.pairing.is_none() {
                let cause = "it was not taken with --against, so name a second folder: compare BASE NEW";
                return Err(BadInput::at(args.base.display(), cause).into());
            }
            Comparison::of_pairs(&run, &pairs::rules(&run, &args.judging.threshold)?)
        }
    };
    args.files.make_folders()?;
    args.files.deliver(&comparison, args.all, json)?;
    Ok(comparison.exit())
}
