//! A comparison in words, the same for the terminal, Markdown and JUnit.

use super::thresholds::Percent;
use super::{Comparison, PointName, Row, Verdict};
use crate::terminal::figure;

pub const HEADER: [&str; 8] =
    ["Point", "Metric", "Base", "New", "Change", "90% interval", "Threshold", "Verdict"];

pub fn signed_percent(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}

impl Row {
    /// A difference from the base: relative, unless the base is so small that the floor decides.
    fn spell(&self, difference: f64) -> String {
        let base = self.base.unwrap_or(0.0);
        if base > self.threshold.floor {
            signed_percent(difference / base)
        } else {
            let size = figure(difference.abs());
            format!("{}{size}", if difference < 0.0 && size != "0" { "-" } else { "+" })
        }
    }

    pub fn cells(&self) -> [String; 8] {
        let base = self.base.unwrap_or(0.0);
        let threshold = match self.threshold {
            threshold if threshold.floor > threshold.relative * base => {
                format!("{} {}", threshold.floor, self.unit)
            }
            threshold => Percent(threshold.relative).to_string(),
        };
        let remark = if self.gated { self.reason } else { Some("not gated") };
        [
            self.name.to_string(),
            format!("{} ({})", self.metric, self.unit),
            self.base.map(figure).unwrap_or_default(),
            self.new.map(figure).unwrap_or_default(),
            self.base.zip(self.new).map(|(base, new)| self.spell(new - base)).unwrap_or_default(),
            self.interval
                .map(|(low, high)| format!("{} to {}", self.spell(low), self.spell(high)))
                .unwrap_or_default(),
            threshold,
            remark.map_or_else(|| self.verdict.to_string(), |remark| format!("{} ({remark})", self.verdict)),
        ]
    }
}

impl Comparison {
    /// The gated rows, worst first, and then those others that changed.
    pub fn notable_rows(&self) -> Vec<&Row> {
        let changed = |row: &Row| matches!(row.verdict, Verdict::Regressed | Verdict::Improved);
        let mut rows: Vec<_> = self.rows.iter().filter(|row| row.gated || changed(row)).collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row.gated, row.verdict)));
        rows
    }

    /// Lists under their headings; none is empty.
    pub fn remarks(&self) -> Vec<(&'static str, Vec<String>)> {
        let names = |names: &[PointName]| names.iter().map(PointName::to_string).collect();
        let unjudged = self.unjudged.iter().map(|point| format!("{}: {}", point.name, point.reason));
        let mut remarks = vec![
            ("Cannot be judged", unjudged.collect()),
            ("Only in the base run", names(&self.only_in_base)),
            ("Only in the new run", names(&self.only_in_new)),
            ("Differences between the runs", self.differences.clone()),
        ];
        remarks.retain(|(_, lines)| !lines.is_empty());
        remarks
    }

    pub fn conclusion(&self) -> String {
        let headline = match self.verdict {
            Verdict::Regressed => "Regression",
            Verdict::Inconclusive
                if self.rows.is_empty() && self.unjudged.len() <= self.only_in_base.len() =>
            {
                return "Inconclusive: the runs have no point in common.".into();
            }
            Verdict::Inconclusive => "Inconclusive",
            Verdict::Unchanged | Verdict::Improved => "Passed",
        };
        let count = |verdict| self.rows.iter().filter(|row| row.gated && row.verdict == verdict).count();
        let tally: Vec<_> =
            [Verdict::Regressed, Verdict::Inconclusive, Verdict::Improved, Verdict::Unchanged]
                .map(|verdict| (count(verdict), verdict.to_string()))
                .into_iter()
                .chain([(self.unjudged.len(), "of the points not judged".into())])
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what}"))
                .collect();
        format!("{headline}: {}.", tally.join(", "))
    }
}
