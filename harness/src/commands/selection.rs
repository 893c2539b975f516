//! The arguments that `run` and `predict` share, and the run that they describe.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use throttlelab_model::Machine;

use crate::exit::BadInput;
use crate::experiment::{Draft, Entry, Experiment, Surroundings, builtin};
use crate::lab::interpreter;
use crate::results::{Calibration, FORMAT_VERSION, Host, Manifest, Run, store};

#[derive(clap::Args, Default)]
pub struct Selection {
    /// Built-in names, `all`, or TOML files
    #[arg(value_name = "EXPERIMENT")]
    pub experiments: Vec<String>,
    /// Replace a key's value or sweep, as in --set threads=1,2,4
    #[arg(long, value_name = "KEY=VALUE[,VALUE...]")]
    pub set: Vec<String>,
    /// A new folder for the results [default: results/<time>-<name>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Decides arrivals, service times and the order of trials
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub seed: u64,
    /// Use the calibration stored in this results folder
    #[arg(long, value_name = "DIR")]
    pub calibration: Option<PathBuf>,
    /// List the points and the time that they would take, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Write no timelines, charts or page
    #[arg(long)]
    pub no_report: bool,
}

/// Expands the drafts under the overrides, each of which must mean something for some point.
fn expand(
    drafts: &[Draft],
    overrides: &[Entry],
    host: &Host,
    measuring: bool,
) -> Result<Vec<Experiment>, BadInput> {
    let known = RefCell::new(BTreeMap::new());
    let free_threaded = |python: &str| {
        let ask = || interpreter::describe(python, 0.0).map(|found| found.free_threaded);
        known.borrow_mut().entry(python.to_owned()).or_insert_with(ask).clone()
    };
    let around = Surroundings { host, measuring, free_threaded: &free_threaded };
    let experiments: Vec<_> =
        drafts.iter().map(|draft| draft.expand(overrides, &around)).collect::<Result<_, _>>()?;
    let points = || experiments.iter().flat_map(|experiment| &experiment.points);
    if let Some(idle) =
        overrides.iter().find(|entry| points().all(|point| !(entry.key.scope.holds)(&point.settings)))
    {
        return Err(idle.without_effect());
    }
    let mut stems = BTreeSet::new();
    match experiments.iter().find(|experiment| !stems.insert(experiment.file_stem())) {
        Some(twin) => {
            Err(BadInput::at(&twin.name, "two experiments have this name; rename one of the files"))
        }
        None => Ok(experiments),
    }
}

/// The stored calibration, or what can be read of the host with default costs.
fn calibration(stored: Option<&Path>, host: &Host, measuring: bool) -> Result<Calibration, BadInput> {
    let untimed = Calibration {
        iterations_per_s: None,
        interrupt_share: 0.0,
        machine: host.machine(),
        interpreters: BTreeMap::new(),
    };
    let Some(dir) = stored else { return Ok(untimed) };
    let mut stored = store::read_manifest(dir)?.calibration;
    // Trials here are predicted with this host's kernel, whichever one the costs were timed on.
    if measuring {
        let Machine { costs, hrtick, .. } = stored.machine;
        stored.machine = Machine { costs, hrtick, ..untimed.machine };
    }
    Ok(stored)
}

impl Selection {
    pub fn overrides(&self) -> Result<Vec<Entry>, BadInput> {
        self.set.iter().map(|argument| Entry::from_argument(argument)).collect()
    }

    /// With no name, the tour.
    pub fn drafts(&self) -> Result<Vec<Draft>, BadInput> {
        let mut names: Vec<&str> =
            if self.experiments.is_empty() { builtin::TOUR.into() } else { Vec::new() };
        for name in &self.experiments {
            match name.as_str() {
                "all" => names.extend(builtin::ALL.iter().map(|(name, _)| name)),
                name => names.push(name),
            }
        }
        let mut seen = BTreeSet::new();
        names.into_iter().filter(|name| seen.insert(*name)).map(Draft::load).collect()
    }

    pub fn manifest(&self, drafts: &[Draft], overrides: &[Entry], measuring: bool) -> Result<Manifest> {
        let host = Host::read()?;
        let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
        Ok(Manifest {
            format_version: FORMAT_VERSION,
            program_version: env!("CARGO_PKG_VERSION").into(),
            cgroup_version: None,
            confinement: None,
            command: ["throttlelab".to_owned()].into_iter().chain(arguments).collect(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            seed: self.seed,
            shard: None,
            precision: None,
            calibration: calibration(self.calibration.as_deref(), &host, measuring)?,
            shard_calibrations: Vec::new(),
            experiments: expand(drafts, overrides, &host, measuring)?,
            host,
        })
    }

    /// An empty run in a folder of its own.
    pub fn begin(&self, manifest: Manifest) -> Result<Run, BadInput> {
        let name = match (&manifest.experiments[..], &self.experiments[..]) {
            ([only], _) => only.file_stem(),
            (_, []) => "tour".into(),
            (_, [all]) => all.clone(),
            (several, _) => format!("{}-experiments", several.len()),
        };
        Ok(Run::empty(store::claim_or_name(self.out.as_deref(), &name)?, manifest))
    }
}
