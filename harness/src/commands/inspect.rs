//! `inspect [PID | CGROUP | FILE...]`

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use throttlelab_cgroup::{Counters, Error, Observed};

use crate::exit::{BadInput, Exit};
use crate::experiment::quantity;
use crate::inspect::{Diagnosis, Evidence, watch};
use crate::terminal;

const DEFAULT_WATCH: Duration = Duration::from_secs(3);
const DEFAULT_PERIOD: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A process, a cgroup, or one or two saved copies of cpu.stat (- is standard input) [default: its own group]
    #[arg(value_name = "PID | CGROUP | FILE", num_args = 0..=2)]
    targets: Vec<PathBuf>,
    /// How long to watch [default: 3s]; for saved copies, the time that they span
    #[arg(long, value_parser = duration)]
    duration: Option<Duration>,
    /// For saved copies: the group's limit, such as 500m
    #[arg(long, value_name = "CORES", value_parser = cores)]
    limit: Option<f64>,
    /// For saved copies: the group's period [default: 100ms]
    #[arg(long, value_parser = duration)]
    period: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = Duration::try_from_secs_f64(quantity::milliseconds(text)? / 1e3).ok();
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| "it must be above 0".into())
}

fn cores(text: &str) -> Result<f64, String> {
    quantity::limit(text)?.ok_or_else(|| "leave --limit out if there is none".into())
}

fn read_snapshots(path: &Path) -> Result<Vec<Counters>, BadInput> {
    let text = if path == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    let text = text.map_err(|error| BadInput::at(path.display(), error))?;
    Counters::parse_snapshots(&text).map_err(|error| BadInput::at(path.display(), error))
}

fn saved(args: &Args) -> Result<Evidence, BadInput> {
    let snapshots =
        args.targets.iter().map(|path| read_snapshots(path)).collect::<Result<Vec<_>, _>>()?.concat();
    let names: Vec<_> = args.targets.iter().map(|path| path.to_string_lossy()).collect();
    let evidence = Evidence::of_snapshots(&snapshots, args.duration, args.period.unwrap_or(DEFAULT_PERIOD))
        .map_err(|cause| BadInput::at(names.join(", "), cause))?;
    Ok(Evidence { limit_cores: args.limit, ..evidence })
}

fn live(args: &Args) -> Result<Evidence> {
    let opened = match args.targets.first() {
        None => Observed::of_pid(std::process::id()),
        Some(target) => {
            target.to_string_lossy().parse().map_or_else(|_| Observed::at_path(target), Observed::of_pid)
        }
    };
    let group = opened.map_err(|error| match error {
        Error::NoProcess(_) | Error::NotAGroup(_) if !args.targets.is_empty() => {
            BadInput(error.to_string()).into()
        }
        error => anyhow::Error::from(error),
    })?;
    if args.limit.is_some() || args.period.is_some() {
        return Err(BadInput(
            "--limit and --period describe saved copies; a live group's are read from it".into(),
        )
        .into());
    }
    let duration = args.duration.unwrap_or(DEFAULT_WATCH);
    if let Some(limit) = group.limit()?.filter(|limit| duration < 2 * limit.period) {
        let cause = format!("watch at least two of the group's periods of {:?}", limit.period);
        return Err(BadInput::at("--duration", cause).into());
    }
    terminal::note(format_args!(
        "Watching {} for {}",
        group.path().display(),
        humantime::format_duration(duration)
    ));
    Ok(watch::watch(&group, duration)?)
}

fn print(diagnosis: &Diagnosis) -> io::Result<()> {
    terminal::print(
        terminal::table(["Evidence", ""])
            .add_rows(diagnosis.facts().into_iter().map(|(name, value)| [name.into(), value])),
    )?;
    terminal::print(format_args!(
        "Matters: {}\nCause:   {}. {}\nRemedy:  {}",
        if diagnosis.matters { "yes" } else { "no" },
        diagnosis.cause.wording(),
        diagnosis.finding,
        diagnosis.remedy
    ))?;
    diagnosis.caveats.iter().try_for_each(|caveat| terminal::print(format_args!("Note:    {caveat}")))
}

pub fn execute(args: Args, json: bool) -> Result<Exit> {
    // A pipe, as from `<(kubectl exec ...)`, is a saved copy too.
    let is_saved = |target: &PathBuf| target == "-" || target.exists() && !target.is_dir();
    let evidence = if args.targets.len() > 1 || args.targets.iter().any(is_saved) {
        saved(&args)?
    } else {
        live(&args)?
    };
    let diagnosis = Diagnosis::of(evidence);
    if json { terminal::print_json(&diagnosis) } else { print(&diagnosis) }?;
    Ok(Exit::Done)
}
