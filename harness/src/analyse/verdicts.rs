//! Judging an experiment's expectations by the measured intervals.

use serde::Serialize;

use super::{PointSummary, Summary};
use crate::analyse::Figures;
use crate::exit::Exit;
use crate::parse::{Expectation, Experiment, Provenance, Verdict};
use crate::predict::sizing::LatencyTarget;
use crate::spec::Metric;
use crate::store::{Run, Status, Trial};
use crate::terminal::figure;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub experiment: String,
    pub claim: String,
    pub metric: Metric,
    /// The metric's unit, or `×` for a ratio.
    pub unit: &'static str,
    /// The bound in words, such as `≥ 30`.
    pub bound: String,
    pub published: Option<String>,
    /// The figures at the point that decided the verdict.
    pub measured: Option<f64>,
    pub interval: Option<(f64, f64)>,
    pub predicted: Option<f64>,
    /// `≥` or `≤` where a window cut a figure off, `≈` where it cut off both sides of a ratio.
    pub measured_sign: &'static str,
    pub predicted_sign: &'static str,
    /// Whether the prediction is surely outside the bound. It decides no verdict.
    pub prediction_misses: bool,
    pub verdict: Verdict,
    pub expected: Verdict,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl Finding {
    /// The measurement says the opposite of what the file expects.
    pub fn fails(&self) -> bool {
        self.verdict != self.expected && matches!(self.verdict, Verdict::Holds | Verdict::Refuted)
    }

    pub fn undecided(&self) -> bool {
        self.verdict != self.expected && self.verdict == Verdict::Inconclusive
    }

    pub fn spell_measured(&self) -> String {
        self.with_unit(self.measured_sign, self.measured)
    }

    /// With no measurement beside it, a reader could take it for support of the claim.
    pub fn spell_predicted(&self) -> String {
        let miss = if self.prediction_misses && self.measured.is_none() { ", outside the bound" } else { "" };
        self.with_unit(self.predicted_sign, self.predicted) + miss
    }

    fn with_unit(&self, sign: &str, value: Option<f64>) -> String {
        let unit = match self.unit {
            "share" => String::new(),
            "×" => "×".to_owned(),
            "1/s" => "/s".to_owned(),
            unit => format!(" {unit}"),
        };
        value.map_or_default(|value| format!("{sign}{}{unit}", figure(value)))
    }
}

fn bound(expectation: &Expectation) -> String {
    match (expectation.at_least, expectation.at_most) {
        (Some(least), Some(most)) => format!("{least} to {most}"),
        (Some(least), None) => format!("≥ {least}"),
        (None, most) => format!("≤ {}", most.unwrap_or(f64::INFINITY)),
    }
}

fn judge_at(
    experiment: &Experiment,
    points: &[PointSummary],
    expectation: &Expectation,
    (point, over): (usize, Option<usize>),
) -> Finding {
    let figures = points[point].figures(expectation.metric);
    let mut measured = figures.measured.map(|measured| measured.mean);
    let mut interval = figures.measured.and_then(|measured| measured.interval);
    let mut predicted = figures.predicted;
    if let Some(divisor) = over.map(|over| points[over].figures(expectation.metric)) {
        let ratio = |(above, below): (f64, f64)| Some(above / below).filter(|ratio| !ratio.is_nan());
        measured = measured.zip(divisor.measured.map(|measured| measured.mean)).and_then(ratio);
        predicted = predicted.zip(divisor.predicted).and_then(ratio);
        // The ends of both intervals: wider than need be, but valid for a divisor near zero.
        interval = (interval.zip(divisor.measured.and_then(|measured| measured.interval)))
            .and_then(|(above, below)| ratio((above.0, below.1)).zip(ratio((above.1, below.0))));
    }
    let least = expectation.at_least.unwrap_or(f64::NEG_INFINITY);
    let most = expectation.at_most.unwrap_or(f64::INFINITY);
    let involved = || [point].into_iter().chain(over);
    let below = over.map_or_default(|over| points[over].figures(expectation.metric));
    let sign = |is_bound: fn(&Figures) -> bool| match (is_bound(&figures), is_bound(&below)) {
        (true, true) => "≈",
        (true, false) => "≥",
        (false, true) => "≤",
        (false, false) => "",
    };
    // A bound leaves one end open, so no verdict rests on it that its true value could overturn.
    let possible = interval.map(|(low, high)| {
        (
            if below.measured_is_bound { 0.0 } else { low },
            if figures.measured_is_bound { f64::INFINITY } else { high },
        )
    });
    let prediction_misses = predicted.is_some_and(|value| {
        value < least && !figures.predicted_is_bound || value > most && !below.predicted_is_bound
    });
    let verdict = match possible {
        _ if involved().any(|point| experiment.points[point].predicted_only.is_some()) => {
            Verdict::PredictedOnly
        }
        _ if involved().any(|point| points[point].noisy_trials > 0) => Verdict::Inconclusive,
        Some((low, high)) if low >= least && high <= most => Verdict::Holds,
        Some((low, high)) if high < least || low > most => Verdict::Refuted,
        _ => Verdict::Inconclusive,
    };
    Finding {
        experiment: experiment.name.clone(),
        claim: expectation.claim.clone(),
        metric: expectation.metric,
        unit: if over.is_some() { "×" } else { expectation.metric.unit() },
        bound: bound(expectation),
        published: expectation.published.clone(),
        measured,
        interval,
        predicted,
        measured_sign: sign(|figures| figures.measured_is_bound),
        predicted_sign: sign(|figures| figures.predicted_is_bound),
        prediction_misses,
        verdict,
        expected: expectation.expected,
        provenance: expectation.provenance.clone(),
    }
}

/// A claim about several points gets the verdict of the one that supports it least.
pub fn judge(experiment: &Experiment, points: &[PointSummary], expectation: &Expectation) -> Option<Finding> {
    let support = |finding: &Finding| {
        let rank = [Verdict::Refuted, Verdict::Inconclusive, Verdict::Holds, Verdict::PredictedOnly];
        let value = finding.measured.or(finding.predicted).unwrap_or(f64::NAN);
        let margins =
            [expectation.at_least.map(|least| value - least), expectation.at_most.map(|most| most - value)];
        let margin = margins.into_iter().flatten().fold(f64::INFINITY, f64::min);
        (rank.iter().position(|&verdict| verdict == finding.verdict), margin)
    };
    (expectation.points.iter())
        .map(|&pair| judge_at(experiment, points, expectation, pair))
        .min_by(|a, b| support(a).partial_cmp(&support(b)).unwrap_or(std::cmp::Ordering::Equal))
}

impl Run {
    /// Whether no trial was taken, or none that a claim is about.
    pub fn judged_nothing(&self, findings: &[Finding]) -> bool {
        let all_predicted = findings.iter().all(|finding| finding.verdict == Verdict::PredictedOnly);
        !self.trials.iter().any(Trial::counts) || all_predicted && !findings.is_empty()
    }

    /// With `check`, the findings and the noise decide too.
    pub fn exit(&self, findings: &[Finding], check: bool) -> Exit {
        let any = |status| self.trials.iter().any(|trial| trial.status == status);
        if any(Status::Failed) {
            Exit::Broken
        } else if check && findings.iter().any(Finding::fails) {
            Exit::GateFailed
        } else if check
            && (findings.iter().any(Finding::undecided)
                || any(Status::Noisy)
                || self.judged_nothing(findings))
        {
            Exit::Inconclusive
        } else {
            Exit::Done
        }
    }

    pub fn findings(&self, summary: &Summary) -> Vec<Finding> {
        (self.manifest.experiments.iter().zip(summary))
            .flat_map(|(experiment, points)| {
                experiment
                    .expectations
                    .iter()
                    .filter_map(|expectation| judge(experiment, points, expectation))
            })
            .collect()
    }
}

/// Whether the measurement of `size`'s answer met the target.
#[derive(Serialize)]
pub struct Verification {
    pub met: bool,
    pub measured_ms: Option<f64>,
    pub interval_ms: Option<(f64, f64)>,
    pub noisy: bool,
    pub lower_bound: bool,
}

impl Verification {
    pub fn of(point: &PointSummary, target: LatencyTarget) -> Self {
        let measured = point.figures(target.metric).measured;
        let is_common = |metric| point.figures(metric).measured.is_some_and(|share| share.mean >= 0.001);
        let rejects = is_common(Metric::Rejected) || is_common(Metric::Errors) || point.failed_trials > 0;
        Self {
            met: measured.is_some_and(|measured| measured.mean <= target.ms) && !rejects,
            measured_ms: measured.map(|measured| measured.mean),
            interval_ms: measured.and_then(|measured| measured.interval),
            noisy: point.noisy_trials > 0,
            lower_bound: point.figures(target.metric).measured_is_bound,
        }
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self { noisy: true, .. } => Exit::Inconclusive,
            Self { met: true, lower_bound: true, .. } => Exit::Inconclusive,
            Self { met: true, .. } => Exit::Done,
            Self { measured_ms: None, .. } => Exit::Broken,
            _ => Exit::GateFailed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyse::Figures;
    use crate::parse::Point;
    use crate::stats::Estimate;

    fn finding(figures: &[Figures], points: &[(usize, Option<usize>)], at_least: f64) -> Finding {
        let summed = |&figures: &Figures| PointSummary {
            metrics: [(Metric::Throughput, figures)].into(),
            ..PointSummary::default()
        };
        let experiment = Experiment {
            points: vec![Point::of(Default::default()); figures.len()],
            ..Experiment::default()
        };
        let expectation = Expectation {
            claim: String::new(),
            metric: Metric::Throughput,
            points: points.to_vec(),
            at_least: Some(at_least),
            at_most: None,
            published: None,
            expected: Verdict::Holds,
            provenance: Provenance::default(),
        };
        judge(&experiment, &figures.iter().map(summed).collect::<Vec<_>>(), &expectation).unwrap()
    }

    fn verdict(samples: &[&[f64]], points: &[(usize, Option<usize>)], at_least: f64) -> Verdict {
        let measured = |values: &&[f64]| Figures { measured: Estimate::of(values), ..Figures::default() };
        finding(&samples.iter().map(measured).collect::<Vec<_>>(), points, at_least).verdict
    }

    #[test]
    fn a_lone_prediction_says_when_it_is_against_the_claim() {
        let exact = Figures { predicted: Some(100.0), ..Figures::default() };
        let spelled = |figures, at_least| finding(&[figures], &[(0, None)], at_least).spell_predicted();
        assert_eq!(spelled(exact, 90.0), "100/s");
        assert_eq!(spelled(exact, 110.0), "100/s, outside the bound");
        assert_eq!(spelled(Figures { predicted_is_bound: true, ..exact }, 110.0), "≥100/s");
    }

    #[test]
    fn the_interval_decides_and_not_the_mean() {
        let samples: &[&[f64]] = &[&[99.0, 100.0, 101.0], &[9.9, 10.0, 10.1], &[100.0]];
        assert_eq!(verdict(samples, &[(0, None)], 90.0), Verdict::Holds);
        assert_eq!(verdict(samples, &[(0, None)], 99.0), Verdict::Inconclusive);
        assert_eq!(verdict(samples, &[(0, None)], 110.0), Verdict::Refuted);
        assert_eq!(verdict(samples, &[(2, None)], 1.0), Verdict::Inconclusive);
        assert_eq!(verdict(samples, &[(0, Some(1))], 9.0), Verdict::Holds);
        assert_eq!(verdict(samples, &[(0, Some(1))], 11.0), Verdict::Refuted);
        assert_eq!(verdict(samples, &[(0, None), (1, None)], 50.0), Verdict::Refuted);
    }
}
