//! A comparison in words, the same for the terminal, Markdown and JUnit.

use crate::analyse::compare::pairs::PairCount;
use crate::analyse::compare::thresholds::Percent;
use crate::analyse::compare::{ChangeVerdict, Comparison, ComparisonRow, PointName, Shortfall};
use crate::terminal;
use crate::terminal::{bounded, figure, signed_percent};

/// As a multiple of the measured values.
const BEYOND_SENSE: f64 = 1000.0;

impl std::fmt::Display for PairCount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} in {} s", self.name, terminal::count(self.pairs, "pair"), figure(self.seconds))?;
        if self.discarded > 0 {
            write!(f, ", and {} that did not count", self.discarded)?;
        }
        if !self.finished {
            f.write_str("; unfinished")?;
        }
        Ok(())
    }
}

impl ComparisonRow {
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

    /// On a logarithmic scale, two or three trials can put the upper end beyond all sense.
    fn spell_interval(&self, (low, high): (f64, f64)) -> String {
        let larger = self.base.unwrap_or(0.0).max(self.new.unwrap_or(0.0));
        if larger > 0.0 && high > BEYOND_SENSE * larger {
            format!("{} or more", self.spell(low))
        } else {
            format!("{} to {}", self.spell(low), self.spell(high))
        }
    }

    /// What a run in pairs could have seen, and what it would take to tell.
    fn advice(&self) -> Option<String> {
        let Shortfall { detectable, budget_s } = self.shortfall?;
        let seen = self.spell(detectable).replace('+', "");
        let remedy = match budget_s {
            _ if detectable <= self.threshold.at(self.base?) => {
                "but the change lies too near the threshold".into()
            }
            Some(seconds) => {
                format!("and the threshold would need a --budget of about {:.0}s", seconds.ceil())
            }
            None => "and no budget is enough for a threshold of 0".to_owned(),
        };
        Some(format!("{}, {}: it could have seen a change of {seen}, {remedy}", self.name, self.metric))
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
            bounded(self.base, self.base_is_bound),
            bounded(self.new, self.new_is_bound),
            self.base.zip(self.new).map_or_default(|(base, new)| self.spell(new - base)),
            self.interval.map_or_default(|ends| self.spell_interval(ends)),
            threshold,
            remark.map_or_else(|| self.verdict.to_string(), |remark| format!("{} ({remark})", self.verdict)),
        ]
    }
}

impl Comparison {
    pub fn header(&self) -> [&'static str; 8] {
        let interval = if self.pairs.is_some() { "95% interval" } else { "90% interval" };
        ["Point", "Metric", "Base", "New", "Change", interval, "Threshold", "Verdict"]
    }

    /// The gated rows, worst first, and then those others that changed.
    pub fn notable_rows(&self) -> Vec<&ComparisonRow> {
        let changed =
            |row: &ComparisonRow| matches!(row.verdict, ChangeVerdict::Regressed | ChangeVerdict::Improved);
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
            (
                "Too little evidence",
                self.rows.iter().filter(|row| row.gated).filter_map(ComparisonRow::advice).collect(),
            ),
            ("Only in the base run", names(&self.only_in_base)),
            ("Only in the new run", names(&self.only_in_new)),
            (
                if self.pairs.is_some() {
                    "From the base to the new side"
                } else {
                    "Differences between the runs"
                },
                self.differences.clone(),
            ),
            ("Pairs", self.pairs.iter().flatten().map(PairCount::to_string).collect()),
        ];
        remarks.retain(|(_, lines)| !lines.is_empty());
        remarks
    }

    pub fn conclusion(&self) -> String {
        let headline = match self.verdict {
            ChangeVerdict::Regressed => "Regression",
            ChangeVerdict::Inconclusive
                if self.rows.is_empty() && self.unjudged.len() <= self.only_in_base.len() =>
            {
                return if self.pairs.is_some() {
                    "Inconclusive: no point fits this host."
                } else {
                    "Inconclusive: the runs have no point in common."
                }
                .into();
            }
            ChangeVerdict::Inconclusive => "Inconclusive",
            ChangeVerdict::Unchanged | ChangeVerdict::Improved => "Passed",
        };
        let count = |verdict| self.rows.iter().filter(|row| row.gated && row.verdict == verdict).count();
        let tally: Vec<_> = [
            ChangeVerdict::Regressed,
            ChangeVerdict::Inconclusive,
            ChangeVerdict::Improved,
            ChangeVerdict::Unchanged,
        ]
        .map(|verdict| (count(verdict), verdict.to_string()))
        .into_iter()
        .chain([(self.unjudged.len(), "not judged".into())])
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
        format!("{headline}: {}.", tally.join(", "))
    }
}

pub fn print(comparison: &Comparison, all: bool) -> std::io::Result<()> {
    let rows = if all { comparison.rows.iter().collect() } else { comparison.notable_rows() };
    if !rows.is_empty() {
        terminal::print(terminal::table(comparison.header()).add_rows(rows.iter().map(|row| row.cells())))?;
    }
    if let Some(lock) = &comparison.lock {
        terminal::print(format_args!("{lock}."))?;
    }
    for (heading, lines) in comparison.remarks() {
        terminal::print(format_args!("{heading}:\n  {}", lines.join("\n  ")))?;
    }
    terminal::print(comparison.conclusion())
}
