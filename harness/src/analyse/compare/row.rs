//! The verdict on one metric at one point.

use serde::Serialize;
use statrs::statistics::Statistics;

use super::difference::{Difference, TrialValue, ValueScale, significance_level};
use super::thresholds::{GateRule, Threshold};
use super::trials::PointTrials;
use super::{ChangeVerdict, PointName};
use crate::spec::Metric;

#[derive(Clone, Debug, Serialize)]
pub struct ComparisonRow {
    #[serde(flatten)]
    pub name: PointName,
    pub metric: Metric,
    pub unit: &'static str,
    /// Means at the base's calibration; geometric ones for latencies.
    pub base: Option<f64>,
    pub new: Option<f64>,
    /// Whether the window cut each off, so that its true value may be higher.
    pub base_is_bound: bool,
    pub new_is_bound: bool,
    /// As a share of `base`; absent where that is 0.
    pub change: Option<f64>,
    /// The interval of `new` − `base`, in the metric's unit.
    pub interval: Option<(f64, f64)>,
    pub threshold: Threshold,
    /// Whether it decides the exit code.
    pub gated: bool,
    pub paired: bool,
    pub verdict: ChangeVerdict,
    /// Why it is inconclusive.
    pub reason: Option<&'static str>,
    /// Where a run in pairs spent its budget and cannot tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<Shortfall>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shortfall {
    /// The least change that it would nearly always have told from none, in the metric's unit.
    pub detectable: f64,
    /// The budget that would bring that down to the threshold; `None` for a threshold of 0.
    pub budget_s: Option<f64>,
}

/// A row before its verdict, which depends on the rest of the table.
pub struct PendingRow {
    pub(super) row: ComparisonRow,
    /// Present where the row can be judged.
    test: Option<Significance>,
}

struct Significance {
    p_value: f64,
    /// The verdict if the change is significant, and if it is not.
    significant: Option<ChangeVerdict>,
    otherwise: ChangeVerdict,
}

/// One metric at one point, as a design of the trials has worked it out.
pub(super) struct Evidence {
    pub scale: ValueScale,
    /// The base's and the new side's.
    pub samples: [Vec<TrialValue>; 2],
    pub are_bounds: [bool; 2],
    /// The least and the greatest that the difference may be taken for; `None` for too few trials.
    pub ends: Option<[Difference; 2]>,
}

/// `None` where neither side measured the metric.
pub(super) fn scale_of(metric: Metric, [base, new]: [&PointTrials; 2]) -> Option<ValueScale> {
    let values = || base.values(metric).chain(new.values(metric));
    values().next().map(|_| ValueScale::of(metric, values()))
}

impl PendingRow {
    /// `doubt` says why the verdict is inconclusive, should it turn out so.
    pub(super) fn new(
        name: &PointName,
        metric: Metric,
        rule: GateRule,
        evidence: Evidence,
        doubt: &'static str,
    ) -> Self {
        let Evidence { scale, samples, are_bounds: [base_is_bound, new_is_bound], ends } = evidence;
        let [base, new] = samples.map(|side| {
            (!side.is_empty()).then(|| scale.undo(side.iter().map(|sample| sample.level).mean()))
        });
        let mut row = ComparisonRow {
            name: name.clone(),
            metric,
            unit: metric.unit(),
            base,
            new,
            base_is_bound,
            new_is_bound,
            change: None,
            interval: None,
            threshold: rule.threshold,
            gated: rule.gated,
            paired: false,
            verdict: ChangeVerdict::Inconclusive,
            reason: Some(if base_is_bound || new_is_bound {
                "the window cut it off; raise duration"
            } else {
                doubt
            }),
            shortfall: None,
        };
        let mut test = None;
        if let Some([one, other]) = ends {
            let (level, change) = ((one.base + other.base) / 2.0, (one.change + other.change) / 2.0);
            let (intervals, before) = ([one.interval(), other.interval()], scale.undo(level));
            let (low, high) = (intervals[0].0.min(intervals[1].0), intervals[0].1.max(intervals[1].1));
            (row.base, row.new, row.paired) = (Some(before), Some(scale.undo(level + change)), one.paired);
            row.interval = Some((scale.undo(level + low) - before, scale.undo(level + high) - before));
            let mut found =
                Significance::of([one, other], (low, high), scale.margin(rule.threshold, level), rule);
            // A cut-off base could overturn a regression, and a cut-off new run any pass.
            found.significant.take_if(|verdict| {
                if *verdict == ChangeVerdict::Regressed { base_is_bound } else { new_is_bound }
            });
            if new_is_bound {
                found.otherwise = ChangeVerdict::Inconclusive;
            }
            test = Some(found);
        }
        row.change =
            row.base.zip(row.new).map(|(base, new)| new / base - 1.0).filter(|change| change.is_finite());
        Self { row, test }
    }

    /// It can then still regress.
    pub(super) fn forbid_pass(&mut self) {
        if let Some(test) = &mut self.test {
            test.significant.take_if(|verdict| *verdict == ChangeVerdict::Improved);
            test.otherwise = ChangeVerdict::Inconclusive;
        }
    }

    /// Takes the verdict away if the trials are flawed, or else for the design's own `obstacle`.
    pub(super) fn checked(self, sides: [&PointTrials; 2], obstacle: Option<&'static str>) -> Self {
        let reason = if sides.iter().any(|side| side.flaw().is_some()) {
            Some("noisy, failed or untaken trials")
        } else if sides.iter().any(|side| side.values(self.row.metric).count() < side.count()) {
            Some("not measured in every trial")
        } else {
            obstacle
        };
        if reason.is_some() {
            Self { row: ComparisonRow { reason, shortfall: None, ..self.row }, test: None }
        } else {
            self
        }
    }

    /// Of two runs, which differ by the standard deviation `drift` beyond what their trials show.
    pub fn between_runs(
        name: &PointName,
        metric: Metric,
        rule: GateRule,
        sides: [&PointTrials; 2],
        drift: f64,
    ) -> Option<Self> {
        let ([base, new], scale) = (sides, scale_of(metric, sides)?);
        let (powers, resized) = (base.powers(metric), new.speed_differs_from(base));
        let (common, recalibrated) = if base.is_program() {
            (
                if resized { base.speed() } else { None },
                "the CPU's own speed differs; run both again, back to back",
            )
        } else {
            (base.speed(), "the calibrations differ; run with --calibration BASE")
        };
        let samples = |power| sides.map(|side| side.samples(metric, scale, common, power));
        let [least, most] = powers.unwrap_or_default();
        // One difference for each end of what a recalibration may have done to this metric.
        let [one, other] =
            [least, most].map(samples).map(|[base, new]| Difference::between(&base, &new, scale, drift));
        let ends = one.zip(other).map(Into::into);
        let evidence = Evidence {
            scale,
            samples: samples((least + most) / 2.0),
            are_bounds: sides.map(|side| side.is_bound(metric)),
            ends,
        };
        let doubt = if resized && (powers.is_none() || least != most) {
            recalibrated
        } else {
            "raise repetitions or duration"
        };
        let mut pending = Self::new(name, metric, rule, evidence, doubt);
        if powers.is_none()
            && resized
            && let Some(test) = &mut pending.test
        {
            test.significant = None;
        }
        Some(pending.checked(sides, ends.is_none().then_some("it takes 2 or more repetitions")))
    }

    pub fn gated(&self) -> bool {
        self.row.gated
    }
}

impl Significance {
    fn of(ends: [Difference; 2], (low, high): (f64, f64), margin: f64, rule: GateRule) -> Self {
        let (worse, worst) = if rule.higher_is_better { (-1.0, -low) } else { (1.0, high) };
        let beyond = |direction: f64| ends.iter().all(|end| direction * end.change > margin);
        Self {
            p_value: ends[0].p_value().max(ends[1].p_value()),
            significant: (beyond(worse).then_some(ChangeVerdict::Regressed))
                .or(beyond(-worse).then_some(ChangeVerdict::Improved)),
            otherwise: if worst <= margin { ChangeVerdict::Unchanged } else { ChangeVerdict::Inconclusive },
        }
    }
}

/// The gated rows are one family of tests, and the rest another, so that rows which only
/// explain take no power from those which decide.
pub fn judge(table: Vec<PendingRow>) -> Vec<ComparisonRow> {
    let levels = [false, true].map(|gated| {
        let family = table.iter().filter(|evidence| evidence.gated() == gated);
        significance_level(family.filter_map(|evidence| Some(evidence.test.as_ref()?.p_value)).collect())
    });
    let verdict_of = |PendingRow { row, test }| {
        let Some(test): Option<Significance> = test else { return row };
        let significant = levels[usize::from(row.gated)].is_some_and(|level| test.p_value <= level);
        let verdict =
            if significant && let Some(verdict) = test.significant { verdict } else { test.otherwise };
        if verdict == ChangeVerdict::Inconclusive {
            row
        } else {
            ComparisonRow { verdict, reason: None, shortfall: None, ..row }
        }
    };
    table.into_iter().map(verdict_of).collect()
}
