//! `export DIR`

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::to_string_pretty;

use crate::exit::{BadInput, Exit};
use crate::export::{self, junit, markdown, trackers};
use crate::metric::Better;
use crate::results::{Run, store};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A results folder
    dir: PathBuf,
    /// Where the files go [default: DIR/exports]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn execute(args: Args, json: bool) -> Result<Exit> {
    let run = Run::open_measured(&args.dir)?;
    let summary = run.summary();
    let (measurements, findings) = (export::measurements(&run, &summary), run.findings(&summary));
    let out = args.out.unwrap_or_else(|| args.dir.join("exports"));
    fs::create_dir_all(&out).map_err(|error| BadInput::at(out.display(), error))?;
    let files = [
        ("summary.md", markdown::run(&run, &measurements, &findings)),
        ("junit.xml", junit::run(&run, &summary, &findings)),
        ("bencher.json", to_string_pretty(&trackers::bencher(&measurements))?),
        ("bigger-is-better.json", to_string_pretty(&trackers::action(&measurements, Better::Higher))?),
        ("smaller-is-better.json", to_string_pretty(&trackers::action(&measurements, Better::Lower))?),
    ]
    .map(|(name, text)| (out.join(name), text));
    for (path, text) in &files {
        store::write_whole(path, text.as_bytes())?;
    }
    if measurements.iter().any(|found| found.flawed) {
        terminal::note("warning: points with noisy or failed trials are left out of the JSON files");
    }
    let paths = files.map(|(path, _)| path.display().to_string());
    if json {
        terminal::print_json(&serde_json::json!({ "files": paths }))
    } else {
        terminal::print(paths.join("\n"))
    }?;
    Ok(Exit::Done)
}
