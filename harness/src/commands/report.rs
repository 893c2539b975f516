//! `report`: the summary, the charts and the page, from stored raw data.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::chart::{Format, Width};
use crate::exit::{BadInput, Exit};
use crate::report::claims::{self, Claim};
use crate::report::{self, Files, Source};
use crate::results::{Run, store};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Results folders; several are laid over each other
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Where to write [default: DIR itself, or for several folders results/<time>-overlay]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The files to write into plots/; `trace` is each timeline for Perfetto
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "svg,png,pdf,trace")]
    formats: Vec<Kind>,
    /// The widths of those files, in columns of a two-column paper
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "two,one")]
    widths: Vec<Width>,
    /// A name for each folder in an overlay [default: the folders' names]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    labels: Vec<String>,
    /// Also write every claim with its verdict to this Markdown file
    #[arg(long, value_name = "FILE.md")]
    claims: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Svg,
    Png,
    Pdf,
    Trace,
}

impl Args {
    fn files(&self) -> Files {
        let formats = [(Kind::Svg, Format::Svg), (Kind::Png, Format::Png), (Kind::Pdf, Format::Pdf)];
        Files {
            formats: formats
                .into_iter()
                .filter(|(kind, _)| self.formats.contains(kind))
                .map(|pair| pair.1)
                .collect(),
            widths: [Width::Two, Width::One]
                .into_iter()
                .filter(|width| self.widths.contains(width))
                .collect(),
            traces: self.formats.contains(&Kind::Trace),
        }
    }

    /// The given labels, or else as few of the last parts of each path as tell the folders apart.
    fn labels(&self, folders: &[PathBuf]) -> Result<Vec<String>, BadInput> {
        let distinct = |labels: &Vec<String>| labels.iter().collect::<BTreeSet<_>>().len() == folders.len();
        if !self.labels.is_empty() {
            let fits = distinct(&self.labels) && self.labels.len() == folders.len();
            let refusal = || {
                BadInput::at(
                    "--labels",
                    format_args!("give {} different names, one for each folder", folders.len()),
                )
            };
            return fits.then(|| self.labels.clone()).ok_or_else(refusal);
        }
        let tail = |folder: &PathBuf, parts: usize| {
            folder
                .iter()
                .skip(folder.iter().count().saturating_sub(parts))
                .collect::<PathBuf>()
                .display()
                .to_string()
        };
        let longest = folders.iter().map(|folder| folder.iter().count()).max().unwrap_or(1);
        let mut choices =
            (1..=longest).map(|parts| folders.iter().map(|folder| tail(folder, parts)).collect());
        choices.find(distinct).ok_or_else(|| BadInput::at("DIR", "the same folder is given twice"))
    }

    /// A folder that is new, empty, or holds only an earlier report; or the one run's own.
    fn destination(&self, folders: &[PathBuf]) -> Result<PathBuf, BadInput> {
        let out = match (&self.out, &self.dirs[..]) {
            (Some(out), _) => out.clone(),
            (None, [only]) => return Ok(only.clone()),
            (None, _) => return store::claim_or_name(None, "overlay"),
        };
        if matches!(folders, [only] if fs::canonicalize(&out).is_ok_and(|out| out == *only)) {
            return Ok(out);
        }
        let refused = |cause: &str| Err(BadInput::at(format_args!("--out {}", out.display()), cause));
        if out.join(store::MANIFEST).exists() {
            return refused("it holds a run, whose own report would be lost; name a new folder");
        }
        if !(out.join(report::PAGE).is_file() && out.join(report::PLOTS).is_dir()) {
            if fs::read_dir(&out).is_ok_and(|mut entries| entries.next().is_some()) {
                return refused("it holds other files; name a new folder");
            }
            store::claim(&out)?;
        }
        Ok(out)
    }
}

fn write_claims(path: &Path, sources: &[Source]) -> Result<()> {
    let refused =
        |cause: &dyn std::fmt::Display| BadInput::at(format_args!("--claims {}", path.display()), cause);
    let [source] = sources else { return Err(refused(&"it takes one results folder").into()) };
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
        return Err(refused(&"the name must end in .md").into());
    }
    Ok(store::write_whole(path, claims::markdown(source)?.as_bytes())
        .map_err(|error| refused(&error.root_cause()))?)
}

pub fn execute(args: Args, json: bool) -> Result<Exit> {
    let mut runs = args.dirs.iter().map(Run::open).collect::<Result<Vec<_>, _>>()?;
    let folders = args.dirs.iter().map(fs::canonicalize).collect::<Result<Vec<_>, _>>()?;
    let labels = args.labels(&folders)?;
    let out = args.destination(&folders)?;
    let summaries: Vec<_> = runs.iter().map(Run::summary).collect();
    if let [run] = &mut runs[..] {
        run.dir.clone_from(&out);
        run.write_summary(&summaries[0])?;
    }
    let sources: Vec<_> = runs
        .iter()
        .zip(&summaries)
        .zip(labels)
        .map(|((run, summary), label)| Source { label, run, summary })
        .collect();
    if let Some(path) = &args.claims {
        write_claims(path, &sources)?;
    }
    let plots = report::write_to(&out, &sources, &args.files())?;

    let page = out.join(report::PAGE);
    let judged = sources.iter().map(|source| (&source.label, Claim::all(source)));
    if json {
        let findings = |claims: Vec<Claim>| claims.into_iter().map(|claim| claim.finding).collect::<Vec<_>>();
        let runs: Vec<_> =
            judged.map(|(label, claims)| json!({"label": label, "findings": findings(claims)})).collect();
        let plots: Vec<_> = plots.iter().map(|path| path.to_string_lossy()).collect();
        terminal::print_json(&json!({"report": page.to_string_lossy(), "plots": plots, "runs": runs}))?;
    } else {
        for (label, claims) in judged {
            terminal::print(format_args!("{label}: {}", claims::tally(claims.iter())))?;
        }
        terminal::print(format_args!(
            "Wrote {} and {} files in {}",
            page.display(),
            plots.len(),
            out.join(report::PLOTS).display()
        ))?;
    }
    Ok(Exit::Done)
}
