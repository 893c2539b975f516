//! Markdown for a job summary.

use super::ExportedFigure;
use crate::analyse::Finding;
use crate::analyse::compare::Comparison;
use crate::spec::lock;
use crate::store::Run;
use crate::terminal::{self, figure};

/// Of a table or list. GitHub drops a job summary of more than 1 MiB.
const MOST_LINES: usize = 500;

/// Keeps a user's text from being read as markup.
pub fn text(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' | '@' => {
            format!("\\{c}")
        }
        c if c.is_control() => " ".into(),
        c => c.into(),
    };
    text.chars().map(escaped).collect()
}

fn bounded(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().saturating_sub(MOST_LINES);
    let rest = (more > 0).then(|| format!("\nAnd {more} more.\n"));
    lines.take(MOST_LINES).chain(rest).collect()
}

fn table<const N: usize>(header: [&str; N], rows: impl ExactSizeIterator<Item = [String; N]>) -> String {
    if rows.len() == 0 {
        return String::new();
    }
    let lines = bounded(rows.map(|cells| format!("| {} |\n", cells.map(|cell| text(&cell)).join(" | "))));
    format!("\n| {} |\n|{}\n{lines}", header.join(" | "), "---|".repeat(N))
}

/// To follow another sentence.
fn sentence(words: Option<&str>) -> String {
    words.map_or_default(|words| format!(" {words}."))
}

pub fn comparison(comparison: &Comparison) -> String {
    let [base, new] = [&comparison.base, &comparison.new].map(|dir| text(&dir.to_string_lossy()));
    let source = if comparison.pairs.is_some() {
        format!("Measured in pairs: {new}")
    } else {
        format!("Base: {base}. New: {new}")
    };
    let mut page =
        format!("## {}\n\n{source}.{}\n", comparison.conclusion(), sentence(comparison.lock.as_deref()));
    page += &table(comparison.header(), comparison.notable_rows().iter().map(|row| row.cells()));
    for (heading, lines) in comparison.remarks() {
        page += &format!(
            "\n### {heading}\n\n{}",
            bounded(lines.iter().map(|line| format!("- {}\n", text(line))))
        );
    }
    page
}

pub fn run(run: &Run, measurements: &[ExportedFigure], findings: &[Finding]) -> String {
    let host = &run.manifest.host;
    let about =
        format!("Started {}, on Linux {} with {} CPUs.", run.manifest.started, host.kernel, host.online_cpus)
            + &sentence(lock::wording(run.manifest.specs(), true).as_deref());
    let claims = findings.iter().map(|finding| {
        let measured = finding.spell_measured();
        [
            finding.experiment.clone(),
            finding.claim.clone(),
            finding.bound.clone(),
            measured,
            finding.verdict.to_string(),
        ]
    });
    let figures = measurements.iter().map(|ExportedFigure { name, metric, estimate, flawed, is_bound }| {
        [
            name.to_string(),
            format!("{metric} ({})", metric.unit()),
            terminal::bounded(Some(estimate.mean), *is_bound),
            estimate.interval.map_or_default(|(low, high)| format!("{} to {}", figure(low), figure(high))),
            format!("{}{}", estimate.trials, if *flawed { " (some noisy or failed)" } else { "" }),
        ]
    });
    format!(
        "## {}\n\n{}\n{}{}",
        text(&run.dir.to_string_lossy()),
        text(&about),
        table(["Experiment", "Claim", "Bound", "Measured", "Verdict"], claims),
        table(["Point", "Metric", "Measured", "95% interval", "Trials"], figures),
    )
}
