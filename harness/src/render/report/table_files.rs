//! Each experiment's table with a row for every point, as Markdown and as LaTeX.

use super::sweep::{Source, Sweep};
use super::table::{FigureCell, Table};
use super::{table_latex, words};
use crate::render::export::markdown;
use crate::store::Outputs;
use crate::terminal::with_full_stop;

fn caption(sweep: &Sweep, table: &Table) -> String {
    let cells = || table.lines.iter().flat_map(|line| &line.cells);
    let is_bound =
        |cell: &FigureCell| cell.measured.value.starts_with('≥') || cell.model.value.starts_with('≥');

    let sentences = [
        Some(with_full_stop(sweep.title())),
        Some(words::subtitle(sweep)),
        table.measured.then(|| "A measurement is the mean of its trials, with its 95% interval.".into()),
        cells()
            .any(|cell| !cell.model.interval.is_empty())
            .then(|| "The model's interval is that of its own sampling.".into()),
        cells().any(is_bound).then(|| "≥ marks a lower bound.".into()),
        table.lock.as_ref().map(|lock| format!("{lock}.")),
        Some(words::method(sweep)),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ").trim_end().into()
}

fn as_markdown(sweep: &Sweep, table: &Table) -> String {
    let row = |cells: Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| markdown::text(cell)).collect::<Vec<_>>().join(" | "))
    };
    let sides =
        table.metrics.iter().flat_map(|metric| [format!("{metric}, measured"), format!("{metric}, model")]);
    let remark = table.has_remarks().then(|| "Remark".to_owned());
    let header = table.keys.iter().cloned().chain(["Trials".into()]).chain(sides).chain(remark.clone());
    let rule = "---|".repeat(table.keys.len())
        + &"--:|".repeat(1 + 2 * table.metrics.len())
        + remark.as_ref().map_or("", |_| "---|");
    let (name, caption) = (markdown::text(&sweep.experiment.name), markdown::text(&caption(sweep, table)));
    let mut page = format!("## {name}\n\n{caption}\n\n{}|{rule}\n", row(header.collect()));
    for line in &table.lines {
        let mut cells = line.texts(0..table.metrics.len());
        cells.extend(table.has_remarks().then(|| line.remarks.join("; ")));
        page += &row(cells);
    }
    page
}

/// `table.md` and `table.tex`, and with several experiments each one's own in `tables/`.
pub fn of(source: &Source) -> anyhow::Result<Outputs> {
    let sweeps = Sweep::all(std::slice::from_ref(source));

    let (mut outputs, mut pages, mut floats) = (Outputs::default(), Vec::new(), Vec::new());
    for sweep in &sweeps {
        let table = Table::of(sweep, sweep.rows.len().max(1));
        let (page, float) =
            (as_markdown(sweep, &table), table_latex::floats(sweep, &table, &caption(sweep, &table))?);
        if sweeps.len() > 1 {
            outputs.add(format!("tables/{}.tex", sweep.stem), table_latex::file(&float));
        }
        pages.push(page);
        floats.push(float);
    }
    outputs.add("table.md", pages.join("\n"));
    outputs.add("table.tex", table_latex::file(&floats.join("\n")));
    Ok(outputs)
}
