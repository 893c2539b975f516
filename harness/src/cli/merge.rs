//! `merge DIR... --out DIR`

use std::path::PathBuf;

use anyhow::Result;

use crate::exit::Exit;
use crate::render::{report, summary_csv};
use crate::store::merge::{Merged, merge};
use crate::store::{Run, folder};
use crate::terminal;

#[derive(clap::Args)]
pub struct MergeArgs {
    /// The results folder of each shard, in any order
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,
    /// A new folder for the whole run
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn execute(args: MergeArgs, json: bool) -> Result<Exit> {
    let shards = args.shards.iter().map(|dir| Run::open_measured(dir)).collect::<Result<_, _>>()?;
    let Merged { run, files, unlike_hosts } = merge(shards, args.out)?;
    folder::claim(&run.dir)?;
    files.write(&run.dir)?;
    run.save()?;
    let summary = run.summary();
    summary_csv::write(&run, &summary)?;
    report::write(&run, &summary)?;

    for warning in &unlike_hosts {
        terminal::note(format_args!("warning: {warning}; each point's trials now mix them"));
    }
    let (out, shards, trials) = (run.dir.display().to_string(), args.shards.len(), run.trials.len());
    if json {
        terminal::print_json(
            &serde_json::json!({ "out": out, "shards": shards, "trials": trials, "unlike_hosts": unlike_hosts }),
        )?;
    } else {
        terminal::print(format_args!("Merged {trials} trials of {shards} shards into {out}"))?;
    }
    Ok(Exit::Done)
}
