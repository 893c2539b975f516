//! Experiments: from a file and `--set` to the points that are measured.

mod against;
pub mod builtin;
mod chart;
mod checks;
mod claims;
mod entry;
mod expand;
mod file;
pub mod implied;
pub mod keys;
mod origin;
mod placeholders;
pub mod quantity;
pub mod secrets;
mod typed;
mod unmask;
pub mod value;
mod variables;

use std::collections::BTreeSet;

pub use against::{Against, BaseSide};
pub use chart::{AxisScale, ChartChoice, ChartFont, ChartStyle};
pub use claims::{Provenance, SetUp, check_expectations_remain};
pub use entry::Entry;
pub use expand::{HostFacts, expand_all};
pub use file::Draft;
pub use keys::{KEYS, Key};
pub use origin::unknown;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use throttlelab_model::{Machine, Scenario};
pub use unmask::unmask_all;
pub use value::{Settings, Value};
pub use variables::Variables;

use crate::spec::{Metric, Spec, all_cpus};

/// An experiment with every sweep expanded, as the manifest stores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    /// A built-in's name or a file's stem; unique in a run, and any text.
    pub name: String,
    pub title: String,
    pub description: String,
    /// The file that it was read from, as that was named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The swept keys that tell its points apart.
    pub axes: Vec<String>,
    /// The names under `[vars]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    pub points: Vec<Point>,
    pub expectations: Vec<Expectation>,
    pub published: Vec<Published>,
    pub chart: ChartChoice,
    /// The point to record a timeline of.
    pub timeline: Option<usize>,
    /// Present where `--against` made it from another experiment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<BaseSide>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredPoint")]
pub struct Point {
    /// What is written out, as columns and labels. Secrets are masked here.
    pub settings: Settings,
    /// What everything else goes by.
    #[serde(skip_serializing)]
    pub spec: Spec,
    /// The values that were masked, to keep them out of a program's output too.
    #[serde(skip_serializing)]
    pub secrets: Vec<String>,
    /// Why this host cannot measure it.
    pub predicted_only: Option<String>,
}

#[derive(Deserialize)]
struct StoredPoint {
    settings: Settings,
    predicted_only: Option<String>,
}

/// By what is written: the rest follows from it, but for secrets.
impl PartialEq for Point {
    fn eq(&self, other: &Self) -> bool {
        (&self.settings, &self.predicted_only) == (&other.settings, &other.predicted_only)
    }
}

impl From<StoredPoint> for Point {
    fn from(StoredPoint { settings, predicted_only }: StoredPoint) -> Self {
        Self { predicted_only, ..Self::of(settings) }
    }
}

impl Point {
    pub fn of(settings: Settings) -> Self {
        Self { spec: settings.spec(), settings, secrets: Vec::new(), predicted_only: None }
    }

    /// The calibrated machine, with what the `[model]` table sets and as wide as the trial needs.
    pub fn machine(&self, calibrated: Machine, scenario: &Scenario) -> Machine {
        let online_cpus = calibrated.online_cpus.max(all_cpus(scenario).len());
        Machine { online_cpus, ..self.settings.machine(calibrated) }
    }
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
    #[serde(flatten)]
    pub provenance: Provenance,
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

/// The fixed keys, and then these experiments' variables.
pub fn keys_of<'a>(experiments: impl IntoIterator<Item = &'a Experiment>) -> Vec<&'static Key> {
    let names: BTreeSet<&String> =
        experiments.into_iter().flat_map(|experiment| &experiment.variables).collect();
    KEYS.iter().chain(names.into_iter().map(|name| Key::variable(name))).collect()
}

impl Experiment {
    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.points.iter().map(|point| &point.spec)
    }

    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + Clone {
        keys_of([self]).into_iter()
    }

    pub fn axis_keys(&self) -> impl Iterator<Item = &'static Key> + Clone {
        self.keys().filter(|key| self.axes.iter().any(|axis| axis == key.name))
    }

    /// A point's values on the axes, such as `limit=500m threads=4`.
    pub fn label(&self, point: usize) -> String {
        let pair =
            |key: &Key| Some(format!("{}={}", key.name, key.spell(self.points[point].settings.of(key)?)));
        self.axis_keys().filter_map(pair).collect::<Vec<_>>().join(" ")
    }

    /// Its name as part of a file name.
    pub fn file_stem(&self) -> String {
        self.name.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "_")
    }
}
