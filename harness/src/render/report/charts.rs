//! Which charts an experiment gets, and its `[chart]` table's say in how they look.

use super::layout::SweepLayout;
use super::sweep::{Sweep, SweepRow};
use super::{details, overview, pairs, quantity, words};
use crate::parse::{AxisScale, ChartChoice, ChartStyle};
use crate::render::chart::{self, Axis, Drawing, Figure, Layout, Shape, Spacing, Typeface, Width};
use crate::store::Timeline;
use crate::terminal;

/// Still 7 pt when a chart is shrunk to the narrow text of LaTeX's own `article`.
const PAPER_TEXT_PT: f64 = 7.6;

/// A chart at both widths.
pub struct Chart {
    stem: String,
    pub wide: Drawing,
    pub narrow: Drawing,
    /// What its caption says beyond what the drawing knows.
    pub method: String,
}

impl Chart {
    pub fn new(stem: String, layout: &Layout, method: String, draw: impl Fn(&Layout) -> Drawing) -> Self {
        let [wide, narrow] = [Width::Two, Width::One].map(|width| draw(&Layout { width, ..layout.clone() }));
        Self { stem, wide, narrow, method }
    }

    pub fn at(&self, width: Width) -> (String, &Drawing) {
        match width {
            Width::Two => (self.stem.clone(), &self.wide),
            Width::One => (format!("{}-1col", self.stem), &self.narrow),
        }
    }
}

/// A font that this machine lacks must not cost a run its report.
pub fn layout(choice: &ChartChoice, paper: bool) -> Layout {
    let named = choice.font.family.as_deref().map(Typeface::named);
    let warn = |cause: &String| terminal::note(format_args!("warning: {cause}"));
    let typeface = named.and_then(|found| found.inspect_err(warn).ok()).unwrap_or_default();
    let text_size = choice.font.size_pt.or(paper.then_some(PAPER_TEXT_PT));
    Layout { height: choice.height_pt, paper, typeface, text_size, ..Layout::of(Width::Two) }
}

fn restyle(axis: &mut Axis, label: Option<&String>, scale: Option<AxisScale>) {
    if let Some(label) = label {
        axis.label = label.clone();
    }
    match scale {
        _ if axis.spacing == Spacing::Categories => {}
        Some(AxisScale::Linear) => axis.spacing = Spacing::Linear,
        Some(AxisScale::Log) => axis.spacing = Spacing::Log,
        None => {}
    }
}

/// The vertical labels go to the figure's quantities in the order in which those first appear.
fn restyle_axes(figure: &mut Figure, choice: &ChartChoice) {
    let mut quantities = Vec::new();
    for panel in &mut figure.panels {
        restyle(&mut panel.x, choice.x_label.as_ref(), choice.x_scale);
        if let Shape::Heat { quantity, .. } = &mut panel.shape {
            restyle(&mut panel.y, choice.y_label.first(), None);
            restyle(quantity, None, choice.y_scale);
            continue;
        }
        let place = quantities.iter().position(|label| *label == panel.y.label).unwrap_or(quantities.len());
        if place == quantities.len() {
            quantities.push(panel.y.label.clone());
        }
        restyle(&mut panel.y, choice.y_label.get(place), choice.y_scale);
    }
}

/// The main chart, then those that add to it, each with the suffix of its files.
fn figures(sweep: &Sweep) -> Vec<(&'static str, Figure)> {
    let layout = SweepLayout::of(sweep);
    let asked = sweep.experiment.chart.style;
    let main =
        asked.unwrap_or(if layout.too_dense_for_lines() { ChartStyle::HeatMap } else { ChartStyle::Lines });
    let mut styles = [
        (ChartStyle::Lines, "-sweep", true),
        (ChartStyle::HeatMap, "-heat-map", layout.suits_heat_map()),
        (ChartStyle::TimeSeries, "-time-series", details::changes_over_time(sweep)),
        (
            ChartStyle::Distribution,
            "-distribution",
            sweep.metrics.iter().any(|&metric| quantity::is_latency(metric)),
        ),
        (ChartStyle::CpuLoad, "-cpu-load", sweep.metrics.contains(&crate::spec::Metric::BusiestCpu)),
    ];
    styles.sort_by_key(|&(style, ..)| style != main);
    let wanted = styles.into_iter().filter(|&(style, _, suits)| suits || style == main);
    let drawn = wanted.filter_map(|(style, suffix, _)| {
        let figure = match style {
            ChartStyle::Lines => overview::lines(sweep, &layout),
            ChartStyle::HeatMap => overview::heat_map(sweep, &layout),
            ChartStyle::TimeSeries => details::time_series(sweep),
            ChartStyle::Distribution => details::distribution(sweep),
            ChartStyle::CpuLoad => details::cpu_load(sweep),
        };
        (!figure.panels.is_empty()).then_some((suffix, figure))
    });
    drawn
        .enumerate()
        .map(|(index, (suffix, figure))| (if index == 0 { "" } else { suffix }, figure))
        .collect()
}

/// Each run's timeline of the experiment, with the stem of its files and its point.
pub fn timelines<'a>(sweep: &'a Sweep) -> impl Iterator<Item = (String, &'a SweepRow<'a>, &'a Timeline)> {
    let recorded = sweep.parts.iter().filter_map(|part| {
        let timeline =
            part.source.run.timelines.iter().rfind(|timeline| timeline.experiment == part.index)?;
        let row = sweep
            .rows
            .iter()
            .find(|row| std::ptr::eq(row.source, part.source) && row.point == timeline.point)?;
        chart::timeline::shows_activity(timeline).then_some((row, timeline))
    });
    recorded.enumerate().map(|(index, (row, timeline))| {
        let number = if index == 0 { String::new() } else { format!("-{}", index + 1) };
        (format!("{}-timeline{number}", sweep.stem), row, timeline)
    })
}

pub fn of(sweep: &Sweep, layout: &Layout) -> Vec<Chart> {
    let mut figures = figures(sweep);
    if let Some((_, main)) = figures.first_mut() {
        restyle_axes(main, &sweep.experiment.chart);
    }
    // An overlay's runs have each their own base.
    let paired = if let [only] = sweep.parts[..] { pairs::figures(only) } else { Vec::new() };
    let figures =
        paired.into_iter().chain(figures.into_iter().map(|(suffix, figure)| (suffix.into(), figure)));
    let figure = |(suffix, figure): (String, Figure)| {
        Chart::new(format!("{}{suffix}", sweep.stem), layout, words::method(sweep), |layout| {
            figure.draw(layout)
        })
    };
    let timeline = |(stem, row, timeline): (String, &SweepRow, &Timeline)| {
        let subtitle = words::timeline_subtitle(sweep, row, timeline);
        let remarks = Vec::from_iter(words::lock([row]));
        Chart::new(stem, layout, words::machines([row.source]), |layout| {
            chart::timeline::draw(timeline, sweep.title(), &subtitle, &remarks, layout)
        })
    };
    figures.map(figure).chain(timelines(sweep).map(timeline)).collect()
}
