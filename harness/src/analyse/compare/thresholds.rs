//! How large a change has to be to matter, and which metrics decide the exit code.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use strum::IntoEnumIterator;

use crate::spec::{Better, Metric};

/// A change matters when it passes both parts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Threshold {
    /// A share of the base value.
    pub relative: f64,
    /// In the metric's unit.
    pub floor: f64,
}

impl Threshold {
    pub fn at(self, base: f64) -> f64 {
        (self.relative * base.abs()).max(self.floor)
    }
}

/// A share that is written as a percentage, such as `3%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let share = text.trim().strip_suffix('%').and_then(amount).map(|percent| Self(percent / 100.0));
        share.ok_or_else(|| format!("{text:?} is not a percentage such as 5%"))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e4).round() / 1e2)
    }
}

/// One `--threshold`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThresholdOption {
    General(Percent),
    Gate(Metric, Percent, Option<f64>),
    Off(Metric),
}

impl FromStr for ThresholdOption {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, value)) = text.split_once('=') else { return text.parse().map(Self::General) };
        let metric: Metric = name.trim().parse().map_err(|_| {
            let names: Vec<_> = Metric::iter().map(Metric::name).collect();
            format!("there is no metric {name:?}; choose from {}", names.join(", "))
        })?;
        if value.trim().eq_ignore_ascii_case("off") {
            return Ok(Self::Off(metric));
        }
        let Some((relative, floor)) = value.split_once(',') else {
            return Ok(Self::Gate(metric, value.parse()?, None));
        };
        let floor = amount(floor.trim().trim_end_matches(metric.unit()))
            .ok_or_else(|| format!("the floor {floor:?} is not a number in {}", metric.unit()))?;
        Ok(Self::Gate(metric, relative.parse()?, Some(floor)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GateRule {
    pub threshold: Threshold,
    pub gated: bool,
    /// Whether a `--threshold` gates it by name.
    pub named: bool,
    pub higher_is_better: bool,
}

/// Of a metric that has no direction of its own, a rise is a cost, unless it is one of useful work.
pub fn higher_is_better(metric: Metric) -> bool {
    metric.better() == Better::Higher || metric == Metric::UsefulCores
}

/// The rule for each metric that is compared at all. In pairs the host's drift cancels out, so its speed
/// does not matter, and a program's time and cost are steady enough to gate.
pub fn rules(choices: &[ThresholdOption], in_pairs: bool) -> BTreeMap<Metric, GateRule> {
    let general = choices.iter().rev().find_map(|choice| match choice {
        ThresholdOption::General(Percent(share)) => Some(*share),
        _ => None,
    });
    let default = |metric: Metric| {
        let general = general.unwrap_or(0.03);
        let (relative, floor, gated) = match metric {
            Metric::Throughput | Metric::BackgroundThroughput => (general, 0.0, true),
            Metric::LatencyP50 => (general.max(0.1), 0.1, true),
            // Under a quota the p90 often lies on the cliff between served at once and stalled.
            Metric::LatencyP90 => (general.max(0.25), 0.5, false),
            // A short trial's p99 rests on a few requests.
            Metric::LatencyP99 | Metric::FirstClassP99 => (general.max(0.5), 0.5, true),
            Metric::Rejected | Metric::Deadlocked | Metric::Errors => (general.max(0.1), 0.01, true),
            Metric::Elapsed | Metric::CpuPerOperation => (general, 0.0, in_pairs),
            // Turbo and a hypervisor move it by a tenth on their own.
            Metric::CpuSpeed => (general.max(0.2), 0.0, true),
            // These explain a change; users feel it in the ones above.
            Metric::ThrottledPeriods
            | Metric::ThrottledTime
            | Metric::PressureSome
            | Metric::PressureFull => (general.max(0.1), 0.05, false),
            _ => (general, 0.0, false),
        };
        GateRule {
            threshold: Threshold { relative, floor },
            gated,
            named: false,
            higher_is_better: higher_is_better(metric),
        }
    };
    let directed = Metric::iter().filter(|metric| metric.better() != Better::Neither);
    let mut rules: BTreeMap<_, _> = directed.map(|metric| (metric, default(metric))).collect();
    for choice in choices {
        match *choice {
            ThresholdOption::General(_) => {}
            ThresholdOption::Off(metric) => {
                rules.entry(metric).or_insert_with(|| default(metric)).gated = false
            }
            ThresholdOption::Gate(metric, Percent(relative), floor) => {
                let rule = default(metric);
                let threshold = Threshold { relative, floor: floor.unwrap_or(rule.threshold.floor) };
                rules.insert(metric, GateRule { threshold, gated: true, named: true, ..rule });
            }
        }
    }
    if in_pairs {
        rules.remove(&Metric::CpuSpeed);
    }
    rules
}
