//! The command line. Each command is a module with its `Args` and an `execute`.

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
}

impl Cli {
    pub fn execute(self) -> anyhow::Result<Exit> {
        match self.command {}
    }
}
