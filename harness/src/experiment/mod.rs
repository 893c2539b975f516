//! Experiments: from a file and `--set` to the points that are measured.

pub mod builtin;
mod claims;
mod entry;
mod expand;
mod file;
pub mod keys;
mod place;
mod program;
pub mod quantity;
mod setup;
pub mod value;
mod workload;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::metric::Metric;
pub use entry::Entry;
pub use expand::Surroundings;
pub use file::Draft;
pub use keys::{KEYS, Key};
pub use program::Program;
pub use setup::{Runtime, Setup};
pub use value::{Settings, Value};

/// An experiment with every sweep expanded, as the manifest stores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    /// A built-in's name or a file's stem; unique in a run, and any text.
    pub name: String,
    pub title: String,
    pub description: String,
    /// The swept keys that tell its points apart.
    pub axes: Vec<String>,
    pub points: Vec<Point>,
    pub expectations: Vec<Expectation>,
    pub published: Vec<Published>,
    pub chart: ChartChoice,
    /// The point to record a timeline of.
    pub timeline: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub settings: Settings,
    /// Why this host cannot measure it.
    pub predicted_only: Option<String>,
}

/// A claim about a metric, or about the ratio of a metric between two points.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub claim: String,
    pub metric: Metric,
    /// Each point that it must hold at, with the point to divide by if it is a ratio.
    pub points: Vec<(usize, Option<usize>)>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    /// The figure that the claim's source gives.
    pub published: Option<String>,
    pub expected: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
pub enum Verdict {
    #[serde(rename = "holds")]
    #[strum(serialize = "holds")]
    Holds,
    #[serde(rename = "refuted")]
    #[strum(serialize = "refuted")]
    Refuted,
    #[serde(rename = "inconclusive")]
    #[strum(serialize = "inconclusive")]
    Inconclusive,
    #[serde(rename = "predicted only")]
    #[strum(serialize = "predicted only")]
    PredictedOnly,
}

/// Somebody else's figure for one of the points, drawn as a mark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub point: usize,
    pub metric: Metric,
    pub value: f64,
    pub source: String,
}

/// The `[chart]` table. What it leaves open is chosen to fit the sweep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChartChoice {
    pub style: Option<ChartStyle>,
    /// The key along the horizontal axis.
    pub x: Option<String>,
    /// The key that tells series apart, or the vertical axis of a heat map.
    pub series: Option<String>,
    pub metrics: Vec<Metric>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ChartStyle {
    Lines,
    HeatMap,
    Distribution,
    TimeSeries,
    CpuLoad,
}

impl Experiment {
    /// A point's values on the axes, such as `limit=500m threads=4`.
    pub fn label(&self, point: usize) -> String {
        let settings = &self.points[point].settings;
        let pair = |name: &String| Some(format!("{name}={}", Key::named(name)?.spell(settings.get(name)?)));
        self.axes.iter().filter_map(pair).collect::<Vec<_>>().join(" ")
    }

    /// Its name as part of a file name.
    pub fn file_stem(&self) -> String {
        self.name.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "_")
    }
}
