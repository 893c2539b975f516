//! The forms that a figure may take to fit a height, from the fullest to the most compact.

use super::page::{self, Page};
use super::style::Looks;
use super::{Drawing, Figure, Layout, Panel, Shape, Width, description, grid, legend};

#[derive(Clone, Copy)]
struct Form {
    columns: usize,
    with_errors: bool,
    /// How many panels it keeps, and how many rows of bars in each.
    panels: usize,
    bar_rows: usize,
}

fn usual_columns(figure: &Figure, width: Width) -> usize {
    match (width, figure.columns, figure.panels.len()) {
        (Width::One, ..) => 1,
        (_, 0, 4) => 2,
        (_, 0, count) => count.clamp(1, 3),
        (_, columns, _) => columns,
    }
}

fn bar_rows(figure: &Figure) -> usize {
    let bars = figure.panels.iter().filter(|panel| panel.shape == Shape::Bars);
    bars.map(|panel| panel.x.ticks.len()).max().unwrap_or(0)
}

/// First the errors go, then panels move side by side, and only then is data left out.
fn forms(figure: &Figure, layout: &Layout) -> Vec<Form> {
    let (panels, bar_rows) = (figure.panels.len(), bar_rows(figure));
    let full =
        Form { columns: usual_columns(figure, layout.width), with_errors: !layout.paper, panels, bar_rows };
    let mut least = Form { with_errors: false, ..full };
    let mut forms = vec![full, least];
    let can_be_narrow = |panel: &Panel| matches!(panel.shape, Shape::Lines | Shape::Parity);
    if least.columns == 1 && panels > 1 && layout.zoom() < 1.3 && figure.panels.iter().all(can_be_narrow) {
        least.columns = 2;
        forms.push(least);
    }
    if layout.may_leave_out() {
        forms.extend((1..panels).rev().map(|panels| Form { panels, ..least }));
        forms.extend((1..bar_rows).rev().map(|bar_rows| Form { panels: 1, bar_rows, ..least }));
    }
    forms
}

/// The figure in that form, which says what it leaves out.
fn reshaped(whole: &Figure, form: Form) -> Figure {
    let mut figure = whole.clone();
    figure.panels.truncate(form.panels);
    for panel in &mut figure.panels {
        if !form.with_errors {
            panel.residual = None;
        }
        if panel.shape == Shape::Bars {
            panel.x.ticks.truncate(form.bar_rows);
        }
    }
    for (kept, all, what) in
        [(form.panels, whole.panels.len(), "panels"), (form.bar_rows, bar_rows(whole), "rows")]
    {
        if kept < all {
            figure.remarks.push(format!("{kept} of {all} {what}; the two-column chart has all"));
        }
    }
    figure
}

pub fn draw(whole: &Figure, layout: &Layout) -> Drawing {
    let looks = &Looks::for_series_of(whole);
    let page = |form: Form| {
        let figure = reshaped(whole, form);
        Page {
            layout,
            title: &whole.title,
            subtitle: &whole.subtitle,
            legend: legend::of(&figure, looks),
            remarks: figure.remarks.clone(),
            notes: &whole.notes,
            description: whole.description.clone().unwrap_or_else(|| description::of(&figure)),
            body: move |canvas: &super::canvas::Canvas, area, stretch| {
                grid::draw(canvas, &figure, looks, form.columns, area, stretch)
            },
        }
    };
    page::draw_fitting(layout, forms(whole, layout).into_iter().map(page))
}
