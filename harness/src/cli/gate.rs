//! `run --against`: measure in pairs until the verdict is safe, and give it as `compare` does.

use anyhow::Result;

use super::compare::VerdictFiles;
use crate::analyse::compare::thresholds::ThresholdOption;
use crate::analyse::compare::{Comparison, pairs};
use crate::exit::Exit;
use crate::measure::Lab;
use crate::render::outcome;
use crate::store::Run;
use crate::terminal::note;

#[derive(clap::Args)]
#[command(next_help_heading = "A gate")]
pub struct GateArgs {
    /// Measure each point in pairs with a base, and judge it as `compare` does. The base has this program
    /// in place of yours, with the same arguments, or this value of a key or variable
    #[arg(long, value_name = "PROGRAM|KEY=VALUE", group = "open_ended", conflicts_with_all = ["check"])]
    pub against: Vec<String>,
    /// The least change that matters, as for `compare` [default: 3%; more for latencies]
    #[arg(long, value_name = "[METRIC=]PERCENT[,FLOOR]", value_parser = threshold, requires = "against")]
    pub threshold: Vec<String>,
    #[command(flatten)]
    pub files: VerdictFiles,
}

/// The manifest keeps it as it was typed.
fn threshold(text: &str) -> Result<String, String> {
    text.parse::<ThresholdOption>().map(|_| text.into())
}

pub(super) fn execute(
    lab: &Lab,
    run: &mut Run,
    args: &GateArgs,
    with_report: bool,
    json: bool,
) -> Result<Exit> {
    args.files.make_folders()?;
    let rules = pairs::rules(run, &[])?;
    let worked = lab.complete_pairs(run, &|run| pairs::undecided(run, &rules));
    super::run::write_up(lab, run, worked, with_report)?;
    let comparison = Comparison::of_pairs(run, &rules);
    args.files.deliver(&comparison, false, json)?;
    if !json {
        outcome::print_places(run)?;
    }
    if run.manifest.shard.is_some() {
        note("That is one shard's view. For the gate, `merge` the shards and `compare` the merged folder.");
        return Ok(run.exit(&[], false));
    }
    Ok(comparison.exit())
}
