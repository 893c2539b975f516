//! `report.html`: one page that needs no other file, no network and no script.

use askama::Template;

use super::claims::{self, Claim};
use super::facts::{self, Facts};
use super::sweep::{Source, Sweep};
use super::table::Table;
use super::{Chart, words};
use crate::analyse::compare::Comparison;
use crate::terminal;

const MOST_ROWS: usize = 60;

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    title: String,
    origin: String,
    measured: bool,
    overlay: bool,
    takeaways: Vec<String>,
    tally: String,
    /// Each with the label of its run.
    gates: Vec<(&'a str, &'a Comparison)>,
    sections: Vec<Section<'a>>,
    parity: Option<&'a Chart>,
    runs: Vec<Provenance<'a>>,
}

impl ReportPage<'_> {
    fn has_claims(&self) -> bool {
        self.sections.iter().any(|section| !section.claims.is_empty())
    }
}

struct Section<'a> {
    name: &'a str,
    title: &'a str,
    description: &'a str,
    found: String,
    /// Each with the label of its run.
    claims: Vec<(&'a str, &'a Claim)>,
    charts: &'a [Chart],
    table: Table,
}

struct Provenance<'a> {
    label: &'a str,
    host: Facts,
    noise: Facts,
    command: String,
}

pub fn page(
    sources: &[Source],
    sweeps: &[Sweep],
    charts: &[Vec<Chart>],
    parity: Option<&Chart>,
) -> askama::Result<String> {
    let claims: Vec<_> = sources
        .iter()
        .flat_map(|source| Claim::all(source).into_iter().map(|claim| (source.label.as_str(), claim)))
        .collect();
    let sections = sweeps.iter().zip(charts).map(|(sweep, charts)| {
        let name = &sweep.experiment.name;
        let mut own: Vec<_> = claims
            .iter()
            .filter(|(_, claim)| claim.finding.experiment == *name)
            .map(|(label, claim)| (*label, claim))
            .collect();
        // In an overlay, the runs' verdicts on one claim stand together.
        let order = |claim: &Claim| {
            sweep.experiment.expectations.iter().position(|stated| stated.claim == claim.finding.claim)
        };
        if sources.len() > 1 {
            own.sort_by_key(|(_, claim)| order(claim));
        }
        Section {
            name,
            title: sweep.title(),
            description: &sweep.experiment.description,
            found: words::found(sweep),
            claims: own,
            charts,
            table: Table::of(sweep, MOST_ROWS),
        }
    });
    let runs = sources.iter().map(|source| Provenance {
        label: &source.label,
        host: facts::host(source.run),
        noise: facts::noise(source.run),
        command: facts::command(source.run),
    });
    let points = sweeps.iter().map(|sweep| sweep.rows.len()).sum();
    ReportPage {
        title: match sweeps {
            [only] => only.title().to_owned(),
            [new, base] if base.experiment.base.is_some() => format!("{}, against its base", new.title()),
            _ => format!("{} on CPU limits", terminal::count(sweeps.len(), "experiment")),
        },
        origin: format!("{}. {}", terminal::count(points, "point"), words::hosts(sources.iter())),
        measured: sweeps.iter().any(Sweep::is_measured),
        overlay: sources.len() > 1,
        takeaways: claims::takeaways(claims.iter().map(|(_, claim)| claim)),
        tally: claims::tally(claims.iter().map(|(_, claim)| claim)),
        gates: sources
            .iter()
            .filter_map(|source| Some((source.label.as_str(), source.gate.as_ref()?)))
            .collect(),
        sections: sections.collect(),
        parity,
        runs: runs.collect(),
    }
    .render()
}
