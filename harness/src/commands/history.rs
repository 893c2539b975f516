//! `history DIR...`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::compare::Judging;
use crate::compare::history::History;
use crate::exit::{BadInput, Exit};
use crate::results::Run;
use crate::terminal::{self, figure};

#[derive(clap::Args)]
pub struct Args {
    /// Results folders of one experiment or set of experiments
    #[arg(required = true, num_args = 2.., value_name = "DIR")]
    runs: Vec<PathBuf>,
    /// Take the runs as given, not in the order in which they were started
    #[arg(long)]
    keep_order: bool,
    #[command(flatten)]
    judging: Judging,
    /// Where the trend charts go [default: history/ in the last run's folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn print(history: &History, out: &Path) -> std::io::Result<()> {
    let mut runs = terminal::table(["Run", "Folder", "Started", "Notes"]);
    for (number, run) in (1..).zip(&history.runs) {
        let left_out = run.left_out.iter().map(|point| format!("left out: {point}"));
        let notes: Vec<_> = run.differences.iter().cloned().chain(left_out).collect();
        runs.add_row([
            format!("{number}"),
            run.dir.display().to_string(),
            run.started.clone(),
            notes.join("\n"),
        ]);
    }
    let mut steps =
        terminal::table(["Step at run", "Point", "Metric", "Before", "After", "Change", "Verdict"]);
    for (trend, step) in
        history.trends.iter().flat_map(|trend| trend.steps.iter().map(move |step| (trend, step)))
    {
        steps.add_row([
            format!("{}: {}", step.run + 1, history.runs[step.run].dir.display()),
            trend.name.to_string(),
            format!("{} ({})", trend.metric, trend.metric.unit()),
            figure(step.before),
            figure(step.after),
            step.change(),
            step.verdict.to_string(),
        ]);
    }
    let steps = if steps.is_empty() { "No step beyond the thresholds.".into() } else { steps.to_string() };
    terminal::print(format_args!("{runs}\n{steps}\nCharts: {}", out.display()))
}

pub fn execute(args: Args, json: bool) -> Result<Exit> {
    let mut runs = args.runs.par_iter().map(|dir| Run::open_measured(dir)).collect::<Result<Vec<_>, _>>()?;
    if !args.keep_order {
        runs.sort_by(|one, other| one.manifest.started.cmp(&other.manifest.started));
    }
    let history = History::of(&runs, &args.judging.options());
    let last = &runs[runs.len() - 1];
    let out = args.out.unwrap_or_else(|| last.dir.join("history"));
    fs::create_dir_all(&out).map_err(|error| BadInput::at(out.display(), error))?;
    let figures = history.figures(&last.manifest.experiments);
    figures.par_iter().try_for_each(|(stem, figure)| figure.save(&out.join(stem)))?;
    if json { terminal::print_json(&history) } else { print(&history, &out) }?;
    let comparable = history.trends.iter().any(|trend| trend.values.iter().flatten().count() > 1);
    if !comparable {
        terminal::note("No point has usable trials in two of the runs.");
    }
    Ok(if comparable { Exit::Done } else { Exit::Inconclusive })
}
