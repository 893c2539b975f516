//! The command line. Each command is a module with its `Args` and an `execute`.

mod catalogue;
mod clean;
mod compare;
mod doctor;
mod export;
mod gate;
mod history;
mod inspect;
mod merge;

mod predict;
mod record;
mod redirection;
mod repeat;
mod report;
mod run;
mod selection;
mod size;

use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::{BadInput, Exit};
use crate::terminal;

/// Measures and predicts what Linux CPU limits do to threaded programs.
#[derive(Parser)]
#[command(
    name = "throttlelab",
    version,
    after_help = "Examples:
  throttlelab doctor                        what this host can do
  throttlelab run                           a tour of four, about 90 s
  throttlelab predict sub-core --set cpus=96
  throttlelab size --p99 50ms --set rate=200 --set compute=2ms --set wait=10ms
  throttlelab inspect 4242                  why is this process throttled?
  throttlelab record 4242 --out peak.jsonl
  throttlelab size --recording peak.jsonl --p99 20ms

Exit codes: 0 done, 1 a gate failed, 2 bad input, 3 the host cannot do this or \
the run broke, 4 inconclusive, 128+N stopped by signal N."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Measure experiments in real cgroups, beside the model; with no name, a tour of four
    Run(run::RunArgs),
    /// Ask the model alone, for a host of any size; needs no privileges
    Predict(predict::PredictArgs),
    /// Find the smallest limit and the best workers for a latency target
    Size(size::SizeArgs),
    /// Name the built-in experiments
    List,
    /// Print a built-in experiment as TOML, to copy and edit
    Show { name: String },
    /// Judge a run against a base run; exit with 1 on a regression and 4 where the data cannot tell
    Compare(compare::CompareArgs),
    /// Chart each metric over many runs, and find the run at which it stepped
    History(history::HistoryArgs),
    /// Join the shards of one run
    Merge(merge::MergeArgs),
    /// Write a run as Markdown, LaTeX, JUnit XML, and JSON for Bencher and github-action-benchmark
    Export(export::ExportArgs),
    /// Say why a live group or container is throttled, and whether it matters
    Inspect(inspect::InspectArgs),
    /// Store how a live group uses CPU, for `size` and `predict`; it only reads
    Record(record::RecordArgs),
    /// Rebuild the summary, charts and report from stored data; several folders are overlaid
    Report(report::ReportArgs),
    /// Show what this host can do, and how to fix the rest
    Doctor(doctor::DoctorArgs),
    /// Remove the groups that killed runs left behind
    Clean(clean::CleanArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command into a folder
    Man { dir: Option<std::path::PathBuf> },
}

impl Cli {
    pub fn execute(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Run(args) => run::execute(args, self.json),
            Command::Predict(args) => predict::execute(args, self.json),
            Command::Size(args) => size::execute(args, self.json),
            Command::List => catalogue::list(self.json),
            Command::Show { name } => catalogue::show(&name, self.json),
            Command::Compare(args) => compare::execute(args, self.json),
            Command::History(args) => history::execute(args, self.json),
            Command::Merge(args) => merge::execute(args, self.json),
            Command::Export(args) => export::execute(args, self.json),
            Command::Inspect(args) => inspect::execute(args, self.json),
            Command::Record(args) => record::execute(args, self.json),
            Command::Report(args) => report::execute(args, self.json),
            Command::Doctor(args) => doctor::execute(args, self.json),
            Command::Clean(args) => clean::execute(args, self.json),
            Command::Completions { shell } => generated(|text| {
                clap_complete::generate(shell, &mut Self::command(), "throttlelab", text);
                Ok(())
            }),
            Command::Man { dir: None } => {
                generated(|text| clap_mangen::Man::new(Self::command()).render(text))
            }
            Command::Man { dir: Some(dir) } => {
                let written = std::fs::create_dir_all(&dir)
                    .and_then(|()| clap_mangen::generate_to(Self::command(), &dir));
                Ok(written.map(|()| Exit::Done).map_err(|error| BadInput::at(dir.display(), error))?)
            }
        }
    }
}

/// Goes through a buffer, since the generators panic on a closed pipe.
fn generated(generate: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> anyhow::Result<Exit> {
    let mut text = Vec::new();
    generate(&mut text)?;
    terminal::print_verbatim(String::from_utf8(text)?.trim_end())?;
    Ok(Exit::Done)
}
