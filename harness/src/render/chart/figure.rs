//! What a chart shows, as plain data. Fill in what is needed and take the rest from `Default`.

use std::path::Path;

use super::{Drawing, Format, Layout, Residual, Width, forms};
use crate::stats::Estimate;
use crate::store::Outputs;

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub title: String,
    pub subtitle: String,
    pub panels: Vec<Panel>,
    /// Panels side by side at two-column width; 0 leaves the choice open.
    pub columns: usize,
    /// Panels whose axes have the same label get the same range.
    pub share_scales: bool,
    /// A few words each that a reader must never miss. They stay in a chart for a paper.
    pub remarks: Vec<String>,
    /// Small print under the panels.
    pub notes: Vec<String>,
    /// For the caption, where the marks do not have their usual meaning.
    pub description: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Panel {
    pub title: String,
    pub shape: Shape,
    pub x: Axis,
    pub y: Axis,
    /// Series of the same name look the same in every panel.
    pub series: Vec<Series>,
    pub marks: Vec<Annotation>,
    /// Reference lines at values of `x`, such as a step, and of `y`, such as a target.
    pub x_rules: Vec<Rule>,
    pub y_rules: Vec<Rule>,
    /// How to show the model's distance from the measurements, if at all.
    pub residual: Option<Residual>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    /// Measured points, and the model as a line.
    #[default]
    Lines,
    /// A row for each category of `x`, with `y` running to the right.
    Bars,
    /// Points around the diagonal, on a square with one range for both axes.
    Parity,
    /// Coloured cells; both axes are categories.
    Heat { quantity: Axis, cells: Vec<Cell> },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    /// The quantity with its unit.
    pub label: String,
    pub spacing: Spacing,
    /// Ticks to use in place of round numbers. Infinity is a slot after a break, `max` unless named here.
    pub ticks: Vec<(f64, String)>,
    /// A linear `y` axis runs from 0 to at least this.
    pub reach: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spacing {
    /// Logarithmic where the data spans decades; 0 then gets a slot before a break.
    #[default]
    Auto,
    Linear,
    Log,
    /// The values 0, 1, 2... stand for the ticks' names.
    Categories,
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Empty for a lone series that needs no legend entry.
    pub name: String,
    pub measured: Vec<Sample>,
    pub model: Vec<Modelled>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub x: f64,
    pub y: f64,
    pub interval: Option<(f64, f64)>,
    /// The two levels, where the trials fall into two groups.
    pub regimes: Option<(f64, f64)>,
    /// The true value may be higher.
    pub is_bound: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Modelled {
    pub x: f64,
    pub y: f64,
    /// The prediction's own sampling interval.
    pub interval: Option<(f64, f64)>,
    pub regimes: Option<(f64, f64)>,
    pub standing: Standing,
    pub is_bound: bool,
}

/// How far a prediction is from anything measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Not set apart: a plain line.
    #[default]
    Plain,
    /// Among measured points, but out of this host's reach.
    PredictedOnly,
    /// Larger than any host that the model was checked on.
    Extrapolated,
}

#[derive(Clone, Debug, Default)]
pub struct Annotation {
    pub x: f64,
    pub y: f64,
    /// Written beside the mark; for a published figure, its source, which goes in the legend.
    pub label: String,
    pub published: bool,
    /// The name of the series that it belongs to, if any.
    pub series: String,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub at: f64,
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub column: usize,
    pub row: usize,
    pub value: f64,
    pub standing: Standing,
    pub is_bound: bool,
}

impl Figure {
    pub fn draw(&self, layout: &Layout) -> Drawing {
        forms::draw(self, layout)
    }

    /// `STEM.svg`, `STEM.png` and `STEM.pdf` at two-column width.
    pub fn files(&self, stem: &str) -> anyhow::Result<Outputs> {
        self.draw(&Layout::of(Width::Two)).files(Path::new(stem), &Format::ALL)
    }
}

impl Axis {
    pub fn numeric(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    pub fn linear(label: impl Into<String>) -> Self {
        Self { spacing: Spacing::Linear, ..Self::numeric(label) }
    }

    pub fn categories(label: impl Into<String>, names: impl IntoIterator<Item = String>) -> Self {
        let ticks = (0..).map(f64::from).zip(names).collect();
        Self { spacing: Spacing::Categories, ticks, ..Self::numeric(label) }
    }
}

impl Sample {
    pub fn of(x: f64, estimate: Estimate) -> Self {
        Self { x, y: estimate.mean, interval: estimate.interval, ..Self::default() }
    }
}

impl Modelled {
    pub fn plain(x: f64, y: f64) -> Self {
        Self { x, y, ..Self::default() }
    }
}

impl Annotation {
    pub fn labelled(x: f64, y: f64, label: impl Into<String>) -> Self {
        Self { x, y, label: label.into(), ..Self::default() }
    }
}

impl Series {
    pub fn measured_at(&self, x: f64) -> Option<&Sample> {
        self.measured.iter().find(|sample| sample.x == x)
    }

    /// Each level of a point's two regimes, with its `x` and whether it was measured.
    pub(super) fn regimes(&self) -> impl Iterator<Item = (f64, f64, bool)> {
        let measured = self.measured.iter().filter_map(|sample| Some((sample.x, sample.regimes?, true)));
        let predicted = self.model.iter().filter_map(|point| Some((point.x, point.regimes?, false)));
        measured
            .chain(predicted)
            .flat_map(|(x, (low, high), measured)| [(x, low, measured), (x, high, measured)])
    }

    pub fn model_at(&self, x: f64) -> Option<&Modelled> {
        self.model.iter().find(|point| point.x == x)
    }
}

impl Panel {
    pub(super) fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.series.iter().flat_map(|series| &series.measured)
    }

    pub(super) fn modelled(&self) -> impl Iterator<Item = &Modelled> {
        self.series.iter().flat_map(|series| &series.model)
    }

    fn places(&self) -> impl Iterator<Item = (f64, f64)> {
        (self.samples().map(|sample| (sample.x, sample.y)))
            .chain(self.modelled().map(|point| (point.x, point.y)))
            .chain(self.marks.iter().map(|mark| (mark.x, mark.y)))
    }

    pub(super) fn has_bounds(&self) -> bool {
        self.samples().any(|sample| sample.is_bound) || self.modelled().any(|point| point.is_bound)
    }

    pub(super) fn has_predicted_intervals(&self) -> bool {
        self.modelled().any(|point| point.interval.is_some_and(|(low, high)| low < high))
    }

    fn regimes(&self) -> impl Iterator<Item = f64> {
        self.series.iter().flat_map(Series::regimes).map(|(_, level, _)| level)
    }

    pub(super) fn has_regimes(&self) -> bool {
        self.regimes().next().is_some()
    }

    pub(super) fn xs(&self) -> impl Iterator<Item = f64> {
        self.places().map(|(x, _)| x)
    }

    /// The values that the `y` axis must hold.
    pub(super) fn ys(&self) -> Vec<f64> {
        if let Shape::Heat { cells, .. } = &self.shape {
            return cells.iter().map(|cell| cell.value).collect();
        }
        let across = if self.shape == Shape::Parity { self.xs().collect() } else { Vec::new() };
        let rules = self.y_rules.iter().map(|rule| rule.at);
        self.places().map(|(_, y)| y).chain(self.regimes()).chain(rules).chain(across).collect()
    }

    /// A very wide interval is cut, or it would flatten the rest.
    pub(super) fn interval_ends(&self) -> impl Iterator<Item = f64> {
        let measured = self.samples().filter_map(|sample| Some((sample.y, sample.interval?)));
        let predicted = self.modelled().filter_map(|point| Some((point.y, point.interval?)));
        measured.chain(predicted).flat_map(|(y, (low, high))| [low.max(y / 2.0), high.min(y * 1.4)])
    }

    /// The axis that [`Panel::ys`] are measured on.
    pub(super) fn quantity(&self) -> &Axis {
        if let Shape::Heat { quantity, .. } = &self.shape { quantity } else { &self.y }
    }
}
