use std::process::ExitCode;

use clap::Parser;
use throttlelab::{commands::Cli, exit, terminal};

fn main() -> ExitCode {
    ExitCode::from(match Cli::parse().execute() {
        Ok(exit) => exit.code(),
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            exit::code_of(&error)
        }
    })
}
