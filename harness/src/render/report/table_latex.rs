//! An experiment's table as LaTeX floats that fit a page.

use std::fmt::Write;
use std::ops::Range;

use super::sweep::Sweep;
use super::table::{Table, TableLine};
use crate::render::latex;

/// It gets the chart's, and more only up to this many.
const LEAST_METRICS: usize = 2;
/// More would not fit down a page.
const MOST_LINES: usize = 32;
/// A column of longer names breaks them into lines.
const LONGEST_NAME: usize = 20;

/// The text width of LaTeX's two-column `article`, and what its small type takes, in points.
const PAGE_PT: f64 = 469.0;
const LETTER_PT: f64 = 4.25;
const GAP_PT: f64 = 8.0;

/// Sets `\throttlelabbox` in a float of one column or of two, as its width needs, or in the author's own float.
const MACROS: &str = r"% From throttlelab. Needs \usepackage{booktabs}, and graphicx for a table wider than the page.
\ifdefined\throttlelabbox\else\newsavebox\throttlelabbox\fi
\providecommand\throttlelabtable[1]{%
  \def\throttlelabbody{#1\par\smallskip\centering\ifdim\wd\throttlelabbox>\linewidth
    \resizebox{\linewidth}{!}{\usebox\throttlelabbox}\else\usebox\throttlelabbox\fi\par}%
  \ifcsname @captype\endcsname\throttlelabbody
  \else\ifdim\wd\throttlelabbox>\columnwidth\begin{table*}\throttlelabbody\end{table*}%
  \else\begin{table}\throttlelabbody\end{table}\fi\fi}
";

/// The numbers of a line's remarks among those in `notes`, to which new ones are added.
fn note_numbers<'a>(line: &'a TableLine, notes: &mut Vec<&'a String>) -> String {
    let number = |remark: &'a String| {
        if !notes.contains(&remark) {
            notes.push(remark);
        }
        format!("({})", notes.iter().take_while(|note| **note != remark).count() + 1)
    };
    line.remarks.iter().map(number).collect()
}

/// Some of a table's lines, in a float of their own.
fn float(
    table: &Table,
    metrics: Range<usize>,
    lines: &[TableLine],
    caption: &str,
    label: &str,
) -> Result<String, std::fmt::Error> {
    let is_long = |key: usize| lines.iter().any(|line| line.keys[key].chars().count() > LONGEST_NAME);
    let names: String = (0..table.keys.len()).map(|key| if is_long(key) { "p{9em}" } else { "l" }).collect();
    let has_notes = lines.iter().any(|line| !line.remarks.is_empty());
    let (figures, last) = ("r".repeat(1 + 2 * metrics.len()), if has_notes { "l" } else { "" });
    let mut tex = String::from("\\sbox\\throttlelabbox{\\footnotesize\\setlength\\tabcolsep{4pt}%\n");
    writeln!(tex, "\\begin{{tabular}}{{@{{}}{names}{figures}{last}@{{}}}}\n\\toprule")?;

    let mut rules = String::new();
    tex += &" &".repeat(table.keys.len());
    for (metric, first) in table.metrics[metrics.clone()].iter().zip((table.keys.len() + 2..).step_by(2)) {
        write!(tex, " & \\multicolumn{{2}}{{c}}{{{}}}", latex::text(metric))?;
        write!(rules, "\\cmidrule(l){{{first}-{}}}", first + 1)?;
    }
    let keys: String = table.keys.iter().map(|key| latex::text(key) + " & ").collect();
    let (sides, note) = (" & measured & model".repeat(metrics.len()), if has_notes { " & Note" } else { "" });
    writeln!(tex, " \\\\\n{rules}\n{keys}Trials{sides}{note} \\\\\n\\midrule")?;

    let mut notes = Vec::new();
    for line in lines {
        let mut row: Vec<_> = line.texts(metrics.clone()).iter().map(|cell| latex::text(cell)).collect();
        for key in (0..table.keys.len()).filter(|&key| is_long(key)) {
            row[key].insert_str(0, r"\raggedright ");
        }
        row.extend(has_notes.then(|| note_numbers(line, &mut notes)));
        writeln!(tex, "{} \\\\", row.join(" & "))?;
    }
    let notes: String = (1..).zip(notes).map(|(number, note)| format!(" ({number}) {note}.")).collect();
    let caption = latex::caption(&format!("{caption}{notes}"));
    writeln!(tex, "\\bottomrule\n\\end{{tabular}}}}%\n\\throttlelabtable{{{}{label}}}", caption.trim_end())?;
    Ok(tex)
}

/// About what a float of these metrics takes, if it has a column of notes.
fn width_pt(table: &Table, metrics: Range<usize>) -> f64 {
    let width = |text: &str| LETTER_PT * text.chars().count() as f64 + GAP_PT;
    let column = |heading: &str, cell: &dyn Fn(&TableLine) -> &str| {
        table.lines.iter().map(|line| width(cell(line))).fold(width(heading), f64::max)
    };
    let longest_name = LETTER_PT * LONGEST_NAME as f64 + GAP_PT;
    let keys = table
        .keys
        .iter()
        .enumerate()
        .map(|(key, name)| column(name, &|line| &line.keys[key]).min(longest_name));
    let figures = metrics.map(|metric| {
        let measured = column("measured", &|line| &line.cells[metric].measured.compact);
        let model = column("model", &|line| &line.cells[metric].model.compact);
        (measured + model).max(width(&table.metrics[metric]))
    });
    keys.chain(figures).sum::<f64>() + width("Trials") + width("Note")
}

/// The metrics of each float, with as many side by side as a page has room for.
fn side_by_side(table: &Table, metrics: usize) -> Vec<Range<usize>> {
    let (mut floats, mut first) = (Vec::new(), 0);
    for metric in 1..metrics {
        if width_pt(table, first..metric + 1) > PAGE_PT {
            floats.push(first..metric);
            first = metric;
        }
    }
    floats.push(first..metrics);
    floats
}

pub fn floats(sweep: &Sweep, table: &Table, caption: &str) -> Result<String, std::fmt::Error> {
    let metrics = table.metrics.len().min(sweep.metrics.len().max(LEAST_METRICS));
    let label = format!("\\label{{tab:{}}}", sweep.stem.replace(|c: char| !c.is_ascii(), "-"));
    let longest =
        table.lines.iter().flat_map(|line| &line.keys).map(|key| key.chars().count()).fold(1, usize::max);
    let mut tex = String::new();
    for metrics in side_by_side(table, metrics) {
        for lines in table.lines.chunks((MOST_LINES / longest.div_ceil(LONGEST_NAME)).max(1)) {
            tex += &if tex.is_empty() {
                float(table, metrics.clone(), lines, caption, &label)?
            } else {
                float(table, metrics.clone(), lines, &format!("Continued: {caption}"), "")?
            };
        }
    }
    Ok(tex)
}

/// The floats with what they need.
pub fn file(floats: &str) -> String {
    latex::with_macros(&format!("{MACROS}\n{floats}"))
}
