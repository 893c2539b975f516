//! The command line. Each command is a module with its `Args` and an `execute`.

mod clean;
mod compare;
mod doctor;
mod export;
mod history;
mod inspect;
mod merge;
mod report;

use clap::{Parser, Subcommand};

use crate::exit::Exit;

/// Measures and predicts what Linux CPU limits do to threaded programs.
#[derive(Parser)]
#[command(name = "throttlelab", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    // Each: `Name(name::Args),` under a doc comment, and `Command::Name(args) => name::execute(args, self.json),` below.
    /// Judge a run against a base run; exit with 1 on a regression and 4 where the data cannot tell
    Compare(compare::Args),
    /// Chart each metric over many runs, and find the run at which it stepped
    History(history::Args),
    /// Join the shards of one run
    Merge(merge::Args),
    /// Write a run as Markdown, JUnit XML, and JSON for Bencher and github-action-benchmark
    Export(export::Args),
    /// Say why a live group or container is throttled, and whether it matters
    Inspect(inspect::Args),
    /// Rebuild the summary, charts and report from stored data; several folders are overlaid
    Report(report::Args),
    /// Show what this host can do, and how to fix the rest
    Doctor(doctor::Args),
    /// Remove the groups that killed runs left behind
    Clean(clean::Args),
}

impl Cli {
    pub fn execute(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Compare(args) => compare::execute(args, self.json),
            Command::History(args) => history::execute(args, self.json),
            Command::Merge(args) => merge::execute(args, self.json),
            Command::Export(args) => export::execute(args, self.json),
            Command::Inspect(args) => inspect::execute(args, self.json),
            Command::Report(args) => report::execute(args, self.json),
            Command::Doctor(args) => doctor::execute(args, self.json),
            Command::Clean(args) => clean::execute(args, self.json),
        }
    }
}
