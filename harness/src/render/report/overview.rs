//! The charts of a whole sweep: lines, bars and heat maps.

use std::collections::HashMap;

use super::layout::SweepLayout;
use super::sweep::{RowGroup, Sweep, SweepRow, spread};
use super::{quantity, words};
use crate::parse::Key;
use crate::render::chart::{Annotation, Axis, Cell, Figure, Panel, Series, Shape, Standing};
use crate::spec::Metric;
use crate::stats::rounded;

const MOST_PANELS: usize = 12;
const MOST_SERIES: usize = 12;
/// How many series are left of a sweep that has too many.
const SERIES_OF_MANY: usize = 6;
const MOST_BARS: usize = 24;
const MOST_HEAT_LEVELS: usize = 30;

/// Thins a list out, and says so in a note.
fn thinned<T>(items: Vec<T>, most: usize, what: &str, notes: &mut Vec<String>) -> Vec<T> {
    if items.len() > most {
        notes.push(format!(
            "Shows {most} of {} {what}, evenly spread; summary.csv has every point.",
            items.len()
        ));
    }
    spread(items, most)
}

fn facets<'a>(sweep: &'a Sweep, dimensions: &[usize], notes: &mut Vec<String>) -> Vec<RowGroup<'a>> {
    let most = if sweep.metrics.len() > 1 { (MOST_PANELS / sweep.metrics.len()).clamp(1, 4) } else { 9 };
    let names: Vec<_> = dimensions.iter().map(|&at| sweep.dimensions[at].name()).collect();
    thinned(sweep.groups(dimensions), most, &format!("settings of {}", names.join(", ")), notes)
}

/// A side of a heat map, and the place on it of each level that it has room for.
fn side(sweep: &Sweep, dimension: usize, notes: &mut Vec<String>) -> (Axis, HashMap<usize, usize>) {
    let (label, dimension) = (words::axis_label(sweep, dimension), &sweep.dimensions[dimension]);
    let what = format!("values of {}", dimension.name());
    let levels = thinned(dimension.levels.iter().enumerate().collect(), MOST_HEAT_LEVELS, &what, notes);
    let names = levels.iter().map(|(_, level)| {
        level
            .number
            .filter(|number| number.is_finite())
            .map_or_else(|| level.value.clone(), |number| number.to_string())
    });
    (Axis::categories(label, names), levels.iter().map(|&(level, _)| level).zip(0..).collect())
}

fn number_line(sweep: &Sweep, dimension: usize) -> Axis {
    let (label, dimension) = (words::axis_label(sweep, dimension), &sweep.dimensions[dimension]);
    let numbers = || dimension.levels.iter().filter_map(|level| level.number);
    if label.ends_with("(ms)") && numbers().all(|ms| ms < 0.1) {
        let ticks = numbers().map(|ms| (ms, rounded(ms * 1e3).to_string())).collect();
        return Axis { ticks, ..Axis::numeric(label.replace("(ms)", "(µs)")) };
    }
    let beyond =
        (f64::INFINITY, if dimension.key.is_some_and(Key::shapes_queue) { "∞" } else { "max" }.into());
    Axis { ticks: vec![beyond], ..Axis::numeric(label) }
}

fn series_of(name: &str, rows: &[(f64, &SweepRow)], metric: Metric) -> Series {
    let measured = |&(x, row): &(f64, &SweepRow)| quantity::sample(metric, x, row.summed.figures(metric));
    let model = |&(x, row): &(f64, &SweepRow)| quantity::modelled(metric, x, row);
    Series {
        name: name.to_owned(),
        measured: rows.iter().filter_map(measured).collect(),
        model: rows.iter().filter_map(model).collect(),
    }
}

fn published(name: &str, rows: &[(f64, &SweepRow)], metric: Metric) -> Vec<Annotation> {
    let marks = rows.iter().flat_map(|&(x, row)| {
        let figures = row.source.run.manifest.experiments[row.experiment].published.iter();
        figures.filter(move |figure| figure.point == row.point && figure.metric == metric).map(
            move |figure| Annotation {
                published: true,
                series: name.to_owned(),
                ..Annotation::labelled(x, quantity::scaled(metric, figure.value), &figure.source)
            },
        )
    });
    marks.collect()
}

fn figure(sweep: &Sweep, panels: Vec<Panel>, mut notes: Vec<String>) -> Figure {
    notes.extend(words::caveats(sweep));
    let columns = match sweep.metrics.len() {
        1 if panels.first().is_some_and(|panel| panel.shape != Shape::Lines) => panels.len().min(2),
        1 => 0,
        4 => 2,
        count => count.min(3),
    };
    Figure {
        title: sweep.title().to_owned(),
        subtitle: words::subtitle(sweep),
        panels,
        columns,
        share_scales: true,
        remarks: words::remarks(sweep),
        notes,
        description: None,
    }
}

/// Lines over a numeric key, or bars over names; a panel for each metric and each setting of the other keys.
pub fn lines(sweep: &Sweep, layout: &SweepLayout) -> Figure {
    let mut notes = Vec::new();
    let names_on = |dimensions: &[usize]| {
        sweep.groups(dimensions).into_iter().map(|group| group.name).collect::<Vec<_>>()
    };
    let (mut across, mut dimensions): (Vec<_>, Vec<_>) =
        (layout.x.into_iter().collect(), layout.series.into_iter().collect());
    // Bars in groups would be mostly gaps if few of the combinations exist.
    let combinations = names_on(&[&across[..], &dimensions].concat()).len();
    if !layout.numeric && 4 * combinations < 3 * names_on(&across).len() * names_on(&dimensions).len() {
        across.append(&mut dimensions);
    }
    dimensions.extend(layout.run);
    let names = names_on(&dimensions);
    let most = if names.len() > MOST_SERIES { SERIES_OF_MANY } else { MOST_SERIES };
    let names = thinned(names, most, "series", &mut notes);
    let numeric = if layout.numeric { layout.x } else { None };
    if let Some(x) = numeric {
        notes.extend(words::changing_along(sweep, x, &[&dimensions[..], &layout.facets].concat()));
    }
    let x_axis = match numeric {
        Some(x) => number_line(sweep, x),
        None => Axis::categories(
            "",
            thinned(names_on(&across), 2 * MOST_BARS / names.len().max(2), "rows", &mut notes),
        ),
    };
    let place = |row: &SweepRow| match numeric {
        Some(x) => sweep.level(row, x).number,
        None => {
            let name = sweep.name_on(row, across.iter().copied());
            x_axis.ticks.iter().find(|tick| tick.1 == name).map(|tick| tick.0)
        }
    };

    let mut panels = Vec::new();
    for facet in facets(sweep, &layout.facets, &mut notes) {
        let mut placed: Vec<_> = names.iter().map(|name| (name, Vec::new())).collect();
        for &row in &facet.rows {
            let name = sweep.name_on(row, dimensions.iter().copied());
            if let Some((_, rows)) = placed.iter_mut().find(|(known, _)| **known == name) {
                rows.extend(place(row).map(|x| (x, row)));
            }
        }
        panels.extend(sweep.metrics.iter().map(|&metric| Panel {
            title: facet.name.clone(),
            shape: if layout.numeric { Shape::Lines } else { Shape::Bars },
            x: x_axis.clone(),
            y: quantity::axis_in(sweep, metric),
            series: placed.iter().map(|(name, rows)| series_of(name, rows, metric)).collect(),
            marks: placed.iter().flat_map(|(name, rows)| published(name, rows, metric)).collect(),
            residual: Some(quantity::residual(metric, &sweep.rows)),
            ..Panel::default()
        }));
    }
    figure(sweep, panels, notes)
}

/// Has no panels unless two keys vary.
pub fn heat_map(sweep: &Sweep, layout: &SweepLayout) -> Figure {
    let Some((x, y)) = layout.x.zip(layout.series) else { return Figure::default() };
    let mut notes = Vec::new();
    let [(x_axis, columns), (y_axis, rows)] = [x, y].map(|at| side(sweep, at, &mut notes));
    let measured = sweep.is_measured();
    let cell = |row: &SweepRow, metric| {
        let guessed = measured && row.summed.figures(metric).measured.is_none();
        Some(Cell {
            column: *columns.get(&row.levels[x])?,
            row: *rows.get(&row.levels[y])?,
            value: quantity::scaled(metric, row.best(metric)?),
            standing: if guessed {
                row.standing_of(metric).max(Standing::PredictedOnly)
            } else {
                row.standing_of(metric)
            },
            is_bound: row.best_is_bound(metric),
        })
    };
    let (mut panels, mut set_apart) = (Vec::new(), false);
    for facet in
        facets(sweep, &layout.facets.iter().copied().chain(layout.run).collect::<Vec<_>>(), &mut notes)
    {
        for &metric in &sweep.metrics {
            let cells: Vec<_> = facet.rows.iter().filter_map(|row| cell(row, metric)).collect();
            set_apart |= cells.iter().any(|cell| cell.standing != Standing::Plain);
            let shape = Shape::Heat { quantity: quantity::axis_in(sweep, metric), cells };
            panels.push(Panel {
                title: facet.name.clone(),
                shape,
                x: x_axis.clone(),
                y: y_axis.clone(),
                ..Panel::default()
            });
        }
    }
    notes.extend(match (measured, set_apart) {
        (true, true) => Some("Measured means. A cell with a cut corner is predicted, not measured.".into()),
        (true, false) => Some("Measured means.".into()),
        (false, true) => Some(
            "A cell with a cut corner is extrapolated: larger than any host that the model was checked on."
                .into(),
        ),
        (false, false) => None,
    });
    let mut figure = figure(sweep, panels, notes);
    if set_apart {
        figure
            .remarks
            .insert(0, format!("cut corner: {}", if measured { "predicted" } else { "extrapolated" }));
    }
    figure
}
