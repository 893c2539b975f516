//! `report`: the summary, the charts and the page, from stored raw data.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::analyse::Summary;
use crate::analyse::compare::Comparison;
use crate::exit::{BadInput, Exit};
use crate::parse::{ChartChoice, unknown};
use crate::render::chart::{Format, Typeface, Width};
use crate::render::report::claims::{self, Claim};
use crate::render::report::{self, Files, Source, destination};
use crate::render::summary_csv;
use crate::store::{Run, folder};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlelab report results/my-run
  throttlelab report results/my-run --only convoy --paper --out figures
  throttlelab report results/my-run --only convoy --chart convoy-chart.toml
  throttlelab report old new --labels 6.1,6.18 --out results/kernels")]
pub struct ReportArgs {
    /// Results folders; several are laid over each other
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Where to write [default: DIR itself, or for several folders results/<time>-overlay]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Draw only the charts of these experiments, and leave report.html as it is
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    only: Vec<String>,
    /// A TOML file whose [chart] table is laid over the experiments' own
    #[arg(long, value_name = "FILE")]
    chart: Option<String>,
    /// Draw only charts, without title, notes or errors, and put a caption beside each
    #[arg(long)]
    paper: bool,
    /// The files to write into plots/; `trace` is each timeline for Perfetto
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "svg,png,pdf,trace")]
    formats: Vec<FileKind>,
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
enum FileKind {
    Svg,
    Png,
    Pdf,
    Trace,
}

impl ReportArgs {
    fn files(&self, runs: &[Run]) -> Result<Files, BadInput> {
        let formats =
            [(FileKind::Svg, Format::Svg), (FileKind::Png, Format::Png), (FileKind::Pdf, Format::Pdf)];
        let names: Vec<_> = runs
            .iter()
            .flat_map(|run| &run.manifest.experiments)
            .map(|experiment| experiment.name.as_str())
            .collect();
        let known = |given: &String| {
            let alike = || names.iter().find(|name| name.eq_ignore_ascii_case(given.trim()));
            let found =
                names.iter().find(|name| *name == given).or_else(alike).map(|name| (*name).to_owned());
            found.ok_or_else(|| BadInput::at("--only", unknown("experiment", given, names.iter().copied())))
        };
        Ok(Files {
            only: self.only.iter().map(known).collect::<Result<_, _>>()?,
            paper: self.paper,
            formats: formats
                .into_iter()
                .filter(|(kind, _)| self.formats.contains(kind))
                .map(|pair| pair.1)
                .collect(),
            widths: [Width::Two, Width::One]
                .into_iter()
                .filter(|width| self.widths.contains(width))
                .collect(),
            traces: self.formats.contains(&FileKind::Trace),
        })
    }
}

/// Refuses a choice that would change nothing, since that is a slip.
fn apply_chart(path: &str, runs: &mut [Run], summaries: &[Summary], files: &Files) -> Result<(), BadInput> {
    let (mut given, mut swept, mut present) = (ChartChoice::default(), Vec::new(), Vec::new());
    for (run, summary) in runs.iter_mut().zip(summaries) {
        given = ChartChoice::apply_file(path, &mut run.manifest.experiments)?;
        for (experiment, points) in run.manifest.experiments.iter().zip(summary) {
            if files.includes(&experiment.name) {
                swept.extend(experiment.axes.iter().cloned());
                present.extend(points.iter().flat_map(|point| point.metrics.keys().copied()));
            }
        }
    }
    if let Some(key) = given.x.iter().chain(&given.series).find(|key| !swept.contains(key)) {
        return Err(BadInput::at(path, format_args!("no experiment that is drawn sweeps `{key}`")));
    }
    if let Some(metric) = given.metrics.iter().find(|metric| !present.contains(metric)) {
        return Err(BadInput::at(
            path,
            format_args!("no experiment that is drawn has a figure for `{metric}`"),
        ));
    }
    given.font.family.map_or(Ok(()), |family| {
        Typeface::named(&family).map(drop).map_err(|cause| BadInput::at(path, cause))
    })
}

fn write_claims(path: &Path, sources: &[Source]) -> Result<()> {
    let refused =
        |cause: &dyn std::fmt::Display| BadInput::at(format_args!("--claims {}", path.display()), cause);
    let [source] = sources else { return Err(refused(&"it takes one results folder").into()) };
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
        return Err(refused(&"the name must end in .md").into());
    }
    Ok(folder::write_whole(path, claims::markdown(source)?.as_bytes())
        .map_err(|error| refused(&error.root_cause()))?)
}

pub fn execute(args: ReportArgs, json: bool) -> Result<Exit> {
    let mut runs = args.dirs.iter().map(Run::open).collect::<Result<Vec<_>, _>>()?;
    let folders = args.dirs.iter().map(fs::canonicalize).collect::<Result<Vec<_>, _>>()?;
    let labels = destination::labels(&args.labels, &folders)?;

    let summaries: Vec<_> = runs.iter().map(Run::summary).collect();
    let wanted = args.files(&runs)?;
    if let Some(path) = &args.chart {
        apply_chart(path, &mut runs, &summaries, &wanted)?;
    }

    let sources: Vec<_> = runs
        .iter()
        .zip(&summaries)
        .zip(labels)
        .map(|((run, summary), label)| Source::judged(label, run, summary))
        .collect::<Result<_, _>>()?;
    if let Some(path) = &args.claims {
        write_claims(path, &sources)?;
    }
    let mut files = report::of(&sources, &wanted)?;
    if let [run] = &runs[..]
        && wanted.has_page()
    {
        files.add(summary_csv::NAME, summary_csv::text(run, &summaries[0])?);
    }
    let out = destination::write(&files, args.out, &args.dirs)?;
    let plots: Vec<_> = files
        .0
        .iter()
        .filter(|(path, _)| path.starts_with(report::PLOTS))
        .map(|(path, _)| out.join(path))
        .collect();

    let page = wanted.has_page().then(|| out.join(report::PAGE).display().to_string());
    let judged = sources.iter().map(|source| (source, Claim::all(source)));
    if json {
        let findings = |claims: Vec<Claim>| claims.into_iter().map(|claim| claim.finding).collect::<Vec<_>>();
        let runs: Vec<_> = judged
            .map(|(source, claims)| json!({"label": source.label, "findings": findings(claims)}))
            .collect();
        let plots: Vec<_> = plots.iter().map(|path| path.to_string_lossy()).collect();
        terminal::print_json(&json!({"report": page, "plots": plots, "runs": runs}))?;
    } else {
        let written = format!(
            "Wrote {} in {}",
            terminal::count(plots.len(), "file"),
            out.join(report::PLOTS).display()
        );
        let Some(page) = page else { return Ok(terminal::print(written).map(|()| Exit::Done)?) };
        for (source, claims) in judged {
            let verdict =
                source.gate.as_ref().map_or_else(|| claims::tally(claims.iter()), Comparison::conclusion);
            terminal::print(format_args!("{}: {verdict}", source.label))?;
        }
        terminal::print(format_args!("{written}\nThe report is {page}"))?;
    }
    Ok(Exit::Done)
}
