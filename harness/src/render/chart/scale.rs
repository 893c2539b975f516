//! From values to places along an axis, and its ticks.

use super::{Axis, Spacing};
use crate::terminal::figure;

/// The share of an axis that a slot for zero or infinity takes.
const SLOT: f64 = 0.18;
/// Values are drawn on a log scale from this ratio of greatest to least.
const DECADES_FROM: f64 = 40.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scale {
    pub log: bool,
    pub low: f64,
    pub high: f64,
    /// The share left free at each end, so that markers stay off the frame.
    margin: f64,
    zero_slot: bool,
    infinite_slot: bool,
    pub ticks: Vec<(f64, String)>,
    pub minor_ticks: Vec<f64>,
}

/// Three significant digits, with thousands set apart.
pub fn readable(value: f64) -> String {
    if value == f64::INFINITY { "∞".into() } else { grouped(&figure(value)) }
}

/// Two significant digits, for where room is short.
pub fn brief(value: f64) -> String {
    tick(format!("{value:.1e}").parse().unwrap_or(value), f64::INFINITY).1
}

/// With thousands set apart.
pub fn grouped(number: &str) -> String {
    let (sign, number) = number.strip_prefix('-').map_or(("", number), |rest| ("−", rest));
    let mut text = number.to_owned();
    let whole = number.find('.').unwrap_or(number.len());
    for place in (1..whole).rev().filter(|place| (whole - place) % 3 == 0) {
        text.insert(place, ',');
    }
    format!("{sign}{text}")
}

fn tick(value: f64, greatest: f64) -> (f64, String) {
    let (divisor, suffix) = match value.abs() {
        size if size >= 1e6 => (1e6, "M"),
        size if size >= 1e3 && greatest >= 1e4 => (1e3, "k"),
        _ => (1.0, ""),
    };
    let tidy: f64 = format!("{:.3e}", value / divisor).parse().unwrap_or(value);
    (value, format!("{}{suffix}", grouped(&(tidy + 0.0).to_string())))
}

/// The least of 1, 2, 5, 10... that is at least `rough`.
pub fn round_up(rough: f64) -> f64 {
    let decade = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|step| step * decade)
        .into_iter()
        .find(|&step| step >= rough * 0.999_999)
        .unwrap_or(10.0 * decade)
}

fn multiples(step: f64, low: f64, high: f64) -> Vec<f64> {
    ((low / step - 1e-6).ceil() as i64..=(high / step + 1e-6).floor() as i64)
        .map(|n| n as f64 * step)
        .collect()
}

fn in_each_decade(steps: &[f64], low: f64, high: f64) -> Vec<f64> {
    (low.log10().floor() as i32..=high.log10().ceil() as i32)
        .flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)))
        .filter(|&value| value >= low * 0.999_999 && value <= high * 1.000_001)
        .collect()
}

fn distinct(values: &[f64]) -> Vec<f64> {
    let mut values: Vec<_> = values.iter().copied().filter(|value| value.is_finite()).collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    values
}

/// Whether values, in order, crowd on a linear scale and less so on a log scale.
fn spreads_better_in_log(all: &[f64], positive: &[f64]) -> bool {
    let closest = |values: &[f64], place: fn(f64) -> f64| {
        let gaps: Vec<_> = values.array_windows().map(|&[low, high]| place(high) - place(low)).collect();
        gaps.iter().copied().fold(f64::INFINITY, f64::min) / gaps.iter().sum::<f64>()
    };
    let linear = closest(all, |value| value);
    spans(positive, 8.0) && all.len() > 2 && linear < 0.2 && closest(positive, f64::ln) > linear
}

/// Whether the greatest value is at least this many times the least positive one.
fn spans(values: &[f64], ratio: f64) -> bool {
    let positive = || values.iter().copied().filter(|&value| value > 0.0 && value.is_finite());
    positive().fold(0.0, f64::max) >= ratio * positive().fold(f64::INFINITY, f64::min)
}

impl Scale {
    /// For what was swept: it spans the values, and has a tick at each if they are few.
    pub fn swept(axis: &Axis, values: &[f64]) -> Self {
        if axis.spacing == Spacing::Categories {
            let high = axis.ticks.len().max(1) as f64 - 0.5;
            return Self { low: -0.5, high, ticks: axis.ticks.clone(), ..Self::default() };
        }
        let finite = distinct(values);
        let positive = &finite[finite.partition_point(|&value| value <= 0.0)..];
        let log = !positive.is_empty()
            && (axis.spacing == Spacing::Log
                || axis.spacing == Spacing::Auto && spreads_better_in_log(&finite, positive));
        let spanned = if log { positive } else { &finite };
        let mut scale = Self {
            log,
            low: spanned.first().copied().unwrap_or(0.0),
            high: spanned.last().copied().unwrap_or(0.0),
            margin: 0.07,
            zero_slot: log && positive.len() < finite.len(),
            infinite_slot: values.contains(&f64::INFINITY),
            ..Self::default()
        };
        if axis.ticks.iter().any(|(value, _)| value.is_finite()) {
            scale.ticks = axis
                .ticks
                .iter()
                .filter(|tick| (scale.low..=scale.high).contains(&tick.0) || scale.zero_slot && tick.0 == 0.0)
                .cloned()
                .collect();
        } else if finite.len() <= if axis.spacing == Spacing::Linear { 2 } else { 10 } {
            scale.ticks = finite.iter().map(|&value| tick(value, scale.high)).collect();
        } else {
            scale.round_ticks(6.0);
        }
        if scale.infinite_slot {
            let named = axis.ticks.iter().find(|(value, _)| value.is_infinite()).cloned();
            scale.ticks.push(named.unwrap_or((f64::INFINITY, "max".into())));
        }
        scale
    }

    /// For what was found: from zero, or over decades, with about this many steps between ticks.
    /// The ends of intervals widen the range, but do not make it logarithmic.
    pub fn found(axis: &Axis, values: &[f64], ends: &[f64], steps: f64) -> Self {
        let finite = distinct(&[values, ends].concat());
        let positive = &finite[finite.partition_point(|&value| value <= 0.0)..];
        let mut scale = Self { margin: 0.04, ..Self::default() };
        match positive.first().zip(positive.last()) {
            Some((&low, &high))
                if axis.spacing == Spacing::Log
                    || axis.spacing == Spacing::Auto && spans(values, DECADES_FROM) =>
            {
                (scale.log, scale.zero_slot) = (true, positive.len() < finite.len());
                (scale.low, scale.high) = (1.0 / round_up(1.0 / low), round_up(high));
                scale.round_ticks(steps);
            }
            _ => {
                let low = finite.first().map_or(0.0, |least| least.min(0.0));
                let high = finite.last().copied().unwrap_or(0.0).max(axis.reach);
                let high = if high > low { high } else { low + 1.0 };
                let step = round_up((high - low) / (steps * 1.25));
                // A value just over a tick sits in the margin and does not cost another step.
                let top = ((high - 0.025 * (high - low)) / step).ceil() * step;
                (scale.low, scale.high) = ((low / step).floor() * step, top);
                scale.ticks =
                    multiples(step, scale.low, top).into_iter().map(|value| tick(value, top)).collect();
            }
        }
        scale
    }

    /// From `-reach` to `reach`.
    pub fn balanced(reach: f64) -> Self {
        let signed = (reach, format!("+{}", tick(reach, reach).1));
        let ticks = vec![tick(-reach, reach), tick(0.0, reach), signed];
        Self { low: -reach, high: reach, margin: 0.1, ticks, ..Self::default() }
    }

    /// From 0 to `high` exactly.
    pub fn up_to(high: f64, steps: f64) -> Self {
        let mut scale = Self { high, ..Self::default() };
        scale.round_ticks(steps);
        scale
    }

    fn round_ticks(&mut self, steps: f64) {
        let (low, high) = (self.low, self.high);
        let mut values = if self.log {
            let decades = (high / low).log10();
            if decades <= steps * 1.5 {
                self.minor_ticks = in_each_decade(&[2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0], low, high);
            }
            let all = in_each_decade(
                if decades * 3.0 <= steps * 1.6 { &[1.0, 2.0, 5.0] } else { &[1.0] },
                low,
                high,
            );
            all.into_iter().step_by((decades / (steps * 1.5)).ceil().max(1.0) as usize).collect()
        } else {
            multiples(round_up((high - low) / steps), low, high)
        };
        if self.zero_slot {
            values.insert(0, 0.0);
        }
        self.ticks = values.into_iter().map(|value| tick(value, high)).collect();
    }

    fn ends(&self) -> (f64, f64) {
        let slot = |present| if present { SLOT } else { 0.0 };
        (self.margin + slot(self.zero_slot), 1.0 - self.margin - slot(self.infinite_slot))
    }

    /// Where a value lies, from 0 to 1. What is beyond the range lies at the edge.
    pub fn share(&self, value: f64) -> f64 {
        let (start, end) = self.ends();
        let along = match value {
            f64::INFINITY if self.infinite_slot => return 1.0 - self.margin,
            _ if self.log && value <= 0.0 => return if self.zero_slot { self.margin } else { 0.0 },
            _ if self.high == self.low => 0.5,
            _ if self.log => (value / self.low).ln() / (self.high / self.low).ln(),
            _ => (value - self.low) / (self.high - self.low),
        };
        (start + along * (end - start)).clamp(if self.zero_slot { self.margin } else { 0.0 }, 1.0)
    }

    pub fn cuts(&self, value: f64) -> bool {
        !(0.001..0.999).contains(&self.share(value))
    }

    /// Where the axis is broken before or after a slot.
    pub fn breaks(&self) -> impl Iterator<Item = f64> {
        let (start, end) = self.ends();
        [self.zero_slot.then_some(start - SLOT / 2.0), self.infinite_slot.then_some(end + SLOT / 2.0)]
            .into_iter()
            .flatten()
    }

    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.ticks.iter().map(|(_, label)| label)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn labels(scale: &Scale) -> String {
        scale.labels().cloned().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round() {
        let found = |values: &[f64]| labels(&Scale::found(&Axis::default(), values, &[], 4.0));
        assert_eq!(found(&[0.1, 0.29]), "0 0.1 0.2 0.3");
        assert_eq!(found(&[980.0, 2010.0]), "0 500 1,000 1,500 2,000");
        assert_eq!(found(&[0.0, 5.0, 100_000.0]), "0 10 100 1k 10k 100k");
        assert_eq!(found(&[0.0, 0.0]), "0 0.2 0.4 0.6 0.8 1");
    }

    #[test]
    fn zero_and_no_limit_have_slots_on_a_log_axis() {
        let values = [0.0, 1.0, 4.0, 16.0, 64.0, f64::INFINITY];
        let scale = Scale::swept(&Axis::default(), &values);
        assert!(scale.log && scale.breaks().count() == 2);
        assert_eq!(labels(&scale), "0 1 4 16 64 max");
        let named = Axis { ticks: vec![(0.0, "none".into()), (4.0, "four".into())], ..Axis::default() };
        assert_eq!(labels(&Scale::swept(&named, &values)), "none four max");
        assert!(values.windows(2).all(|pair| scale.share(pair[1]) - scale.share(pair[0]) > 0.1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn every_value_lies_inside_the_frame(powers in prop::collection::vec(-4.0..8.0f64, 1..20)) {
            let values: Vec<_> = powers.iter().map(|&power| 10f64.powf(power)).collect();
            for scale in [Scale::found(&Axis::default(), &values, &[], 4.0), Scale::swept(&Axis::default(), &values)] {
                prop_assert!(!scale.ticks.is_empty());
                prop_assert!(values.iter().all(|&value| (0.01..0.99).contains(&scale.share(value))));
            }
        }
    }
}
