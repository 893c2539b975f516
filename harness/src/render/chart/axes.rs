//! Grid lines, ticks and labels around a plotting area.

use super::canvas::{Align, Area, Canvas, Pen, Place};
use super::scale::Scale;
use super::style::{GREY, GRID, INK, LABEL, SMALL};

pub const AXIS: Pen = Pen::solid(GREY, 0.6);
pub const GRID_LINE: Pen = Pen::solid(GRID, 0.5);
const TICK: f64 = 2.5;

/// A plotting area with its scales.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub area: Area,
    pub x: &'a Scale,
    pub y: &'a Scale,
}

impl Frame<'_> {
    pub fn at(self, x: f64, y: f64) -> Place {
        (self.area.x(self.x.share(x)), self.area.y(self.y.share(y)))
    }
}

fn upright_lines(label: &str, height: f64) -> Vec<String> {
    LABEL.wrap(label, height + 2.0, 3)
}

/// Room for the ticks' labels and the axis's own.
pub fn left_margin(scale: &Scale, label: &str, height: f64) -> f64 {
    SMALL.widest(scale.labels())
        + TICK
        + 6.0
        + upright_lines(label, height).len().max(1) as f64 * LABEL.line_height()
}

/// Keeps ticks whose labels, each from..to, clear each other: every nth of even ones, else as many as fit.
fn uncrowded(ticks: &[(f64, String)], extent: impl Fn(&(f64, String)) -> (f64, f64)) -> Vec<&(f64, String)> {
    let clear = |a, b| extent(a).1 <= extent(b).0;
    let middles: Vec<_> = ticks.iter().map(&extent).map(|(from, to)| f64::midpoint(from, to)).collect();
    if middles.array_windows().all(|[left, middle, right]| (left + right - 2.0 * middle).abs() < 4.0) {
        let mut thinner = (1..=ticks.len()).map(|stride| ticks.iter().step_by(stride).collect::<Vec<_>>());
        let ends_well =
            |kept: &Vec<&(f64, String)>| ticks.iter().all(|tick| tick.0.is_finite() || kept.contains(&tick));
        if let Some(kept) = thinner
            .find(|kept| kept.array_windows().all(|&[left, right]| clear(left, right)))
            .filter(ends_well)
        {
            return kept;
        }
    }
    let Some((last, others)) = ticks.split_last() else { return Vec::new() };
    let mut kept = Vec::new();
    for tick in others {
        if clear(tick, last) && kept.last().is_none_or(|&before| clear(before, tick)) {
            kept.push(tick);
        }
    }
    kept.push(last);
    kept
}

/// Two slashes across an axis that is broken.
fn slashes(canvas: &Canvas, (x, y): Place, (step_x, step_y): Place) {
    for side in [-1.0, 1.0] {
        let (x, y) = (x + side * step_x, y + side * step_y);
        let (reach_x, reach_y) = (1.0 + step_y * 1.3, 1.0 + step_x * 1.3);
        canvas.line(&[(x - reach_x, y + reach_y), (x + reach_x, y - reach_y)], AXIS);
    }
}

pub fn horizontal_grid(canvas: &Canvas, area: Area, scale: &Scale) {
    for y in scale.ticks.iter().map(|&(value, _)| area.y(scale.share(value))) {
        canvas.line(&[(area.left, y), (area.right, y)], GRID_LINE);
    }
}

pub fn vertical_grid(canvas: &Canvas, area: Area, scale: &Scale) {
    for x in scale.ticks.iter().map(|&(value, _)| area.x(scale.share(value))) {
        canvas.line(&[(x, area.top), (x, area.bottom)], GRID_LINE);
    }
}

pub fn left(canvas: &Canvas, area: Area, scale: &Scale) {
    let place = |value| area.y(scale.share(value));
    canvas.line(&[(area.left, area.top), (area.left, area.bottom)], AXIS);
    let major = scale.ticks.iter().map(|&(value, _)| (value, TICK));
    for (value, length) in major.chain(scale.minor_ticks.iter().map(|&value| (value, TICK / 2.0))) {
        canvas.line(&[(area.left - length, place(value)), (area.left, place(value))], AXIS);
    }
    scale.breaks().for_each(|share| slashes(canvas, (area.left, area.y(share)), (0.0, 1.0)));
    for (value, label) in uncrowded(&scale.ticks, |tick| (-place(tick.0) - 4.0, -place(tick.0) + 4.0)) {
        canvas.text(label, (area.left - TICK - 1.5, place(*value)), SMALL, INK, Align::Right);
    }
}

/// The name of a vertical axis, at the left edge of its panel.
pub fn left_label(canvas: &Canvas, edge: f64, area: Area, label: &str) {
    for (line, index) in upright_lines(label, area.height()).iter().zip(0..) {
        canvas.upright(
            line,
            (edge + LABEL.size / 2.0 + f64::from(index) * LABEL.line_height(), area.y(0.5)),
            LABEL,
            INK,
        );
    }
}

/// The line and ticks of the horizontal axis, without text.
pub fn bottom_line(canvas: &Canvas, area: Area, scale: &Scale) {
    canvas.line(&[(area.left, area.bottom), (area.right, area.bottom)], AXIS);
    let major = scale.ticks.iter().map(|&(value, _)| (value, TICK));
    for (value, length) in major.chain(scale.minor_ticks.iter().map(|&value| (value, TICK / 2.0))) {
        let x = area.x(scale.share(value));
        canvas.line(&[(x, area.bottom), (x, area.bottom + length)], AXIS);
    }
    scale.breaks().for_each(|share| slashes(canvas, (area.x(share), area.bottom), (1.0, 0.0)));
}

/// Returns where the axis's text ends. No text passes `limit` on the right.
pub fn bottom(canvas: &Canvas, area: Area, scale: &Scale, label: &str, limit: f64) -> f64 {
    bottom_line(canvas, area, scale);
    let shortened = |label: &str| SMALL.shorten(label, 64.0);
    let half = |label: &str| SMALL.width(&shortened(label)) / 2.0;
    let place = |(value, label): &(f64, String)| area.x(scale.share(*value)).min(limit - half(label));
    for tick in
        uncrowded(&scale.ticks, |tick| (place(tick) - half(&tick.1) - 1.5, place(tick) + half(&tick.1) + 1.5))
    {
        canvas.text(&shortened(&tick.1), (place(tick), area.bottom + TICK + 5.0), SMALL, INK, Align::Center);
    }
    let lines = LABEL.wrap(label, 2.0 * (limit - area.x(0.5)).min(area.width() / 2.0 + 16.0), 3);
    canvas.lines(&lines, (area.x(0.5), area.bottom + TICK + 10.5), LABEL, INK, Align::Center)
}
