//! Panels of points and lines, and the parity panel.

use plotters::style::RGBColor;

use super::axes::{self, Frame};
use super::canvas::{Area, Canvas, Pen, Place};
use super::grid::{PanelSlot, Scales};
use super::labels::Labels;
use super::scale::Scale;
use super::style::{GREY, INK, Look, Looks, MARKER_RADIUS, SHADE, WHITE, blend};
use super::{Panel, Series, Shape, Standing, residual};

const RESIDUAL_HEIGHT: f64 = 32.0;
const RULE: Pen = Pen::solid(INK, 0.7).dashed(4.0, 2.5);
/// A series with more points than this gets smaller markers.
const DENSE: usize = 16;

pub fn model_pen(colour: RGBColor, standing: Standing) -> Pen {
    let pen = Pen::solid(colour, 1.1);
    match standing {
        Standing::Plain => pen,
        Standing::PredictedOnly => pen.dashed(4.0, 2.0),
        Standing::Extrapolated => pen.dashed(1.3, 2.0),
    }
}

/// An interval, upright or level. An end that `scale` cuts off has no cap.
pub fn whisker(
    canvas: &Canvas,
    (low, high): (f64, f64),
    scale: &Scale,
    at: impl Fn(f64) -> Place,
    colour: RGBColor,
) {
    let (from, to) = (at(low), at(high));
    let pen = Pen::solid(blend(colour, WHITE, 0.25), 0.7);
    let (across, down) = if from.0 == to.0 { (1.7, 0.0) } else { (0.0, 1.7) };
    // The marker would hide a shorter one.
    if (to.0 - from.0).hypot(to.1 - from.1) > 3.0 {
        canvas.line(&[from, to], pen);
        for (x, y) in [low, high].into_iter().filter(|&end| !scale.cuts(end)).map(at) {
            canvas.line(&[(x - across, y - down), (x + across, y + down)], pen);
        }
    }
}

/// An arrowhead beside a marker, towards higher values: up, or to the right in a row of bars.
pub fn bound_arrow(canvas: &Canvas, (x, y): Place, upwards: bool, colour: RGBColor) {
    let corners = [(-2.6, 3.4), (0.0, 6.2), (2.6, 3.4)]
        .map(|(side, ahead)| if upwards { (x + side, y - ahead) } else { (x + ahead, y + side) });
    canvas.line(&corners, Pen::solid(colour, 1.0));
}

/// One of two regimes: × where it was measured, and + where it was simulated.
pub fn cross(canvas: &Canvas, (x, y): Place, measured: bool, colour: RGBColor) {
    let arms = if measured { [(1.9, 1.9), (1.9, -1.9)] } else { [(2.6, 0.0), (0.0, 2.6)] };
    for (across, down) in arms {
        canvas.line(&[(x - across, y - down), (x + across, y + down)], Pen::solid(colour, 0.8));
    }
}

pub fn band_colour(colour: RGBColor) -> RGBColor {
    blend(colour, WHITE, 0.76)
}

/// The predictions' intervals, joined from point to point.
fn draw_band(canvas: &Canvas, series: &Series, look: Look, at: impl Fn(f64, f64) -> Place) {
    let mut ends: Vec<_> =
        series.model.iter().map(|point| (point.x, point.interval.unwrap_or((point.y, point.y)))).collect();
    if ends.iter().all(|(_, (low, high))| low == high) {
        return;
    }
    ends.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let [(x, (low, high))] = ends[..] {
        let ((x, top), (_, bottom)) = (at(x, high), at(x, low));
        return canvas.fill(Area { left: x - 7.0, top, right: x + 7.0, bottom }, band_colour(look.colour));
    }
    let upper = ends.iter().map(|&(x, (_, high))| at(x, high));
    let lower = ends.iter().rev().map(|&(x, (low, _))| at(x, low));
    canvas.polygon(&upper.chain(lower).collect::<Vec<_>>(), band_colour(look.colour));
}

fn draw_regimes(canvas: &Canvas, series: &Series, look: Look, at: impl Fn(f64, f64) -> Place) {
    for (x, level, measured) in series.regimes() {
        // Beside the point, or its whisker would hide them.
        let (x, y) = at(x, level);
        cross(canvas, (x + if measured { -5.0 } else { 5.0 }, y), measured, look.colour);
    }
}

/// Series stand a little apart, so that equal values do not hide each other.
pub fn dodge(panel: &Panel, index: usize) -> f64 {
    let count = panel.series.len() as f64;
    let still = panel.shape == Shape::Parity
        || panel.series.iter().any(|series| series.measured.len().max(series.model.len()) > DENSE);
    if still { 0.0 } else { (index as f64 - (count - 1.0) / 2.0) * (7.0 / count).min(2.4) }
}

/// Shades the ends of `x` beyond which every point is set apart.
pub fn shade(canvas: &Canvas, panel: &Panel, frame: Frame) {
    let measured = panel.samples().map(|sample| (sample.x, false));
    let modelled = panel.modelled().map(|point| (point.x, point.standing != Standing::Plain));
    let mut places: Vec<_> = measured.chain(modelled).map(|(x, apart)| (frame.at(x, 0.0).0, apart)).collect();
    places.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    places.dedup_by_key(|place| place.0);
    let halfway = |before: usize| f64::midpoint(places[before].0, places[before + 1].0);
    match places.iter().position(|place| !place.1).zip(places.iter().rposition(|place| !place.1)) {
        Some((first, last)) => {
            let left = (first > 0).then(|| Area { right: halfway(first - 1), ..frame.area });
            let right = (last + 1 < places.len()).then(|| Area { left: halfway(last), ..frame.area });
            left.into_iter().chain(right).for_each(|area| canvas.fill(area, SHADE));
        }
        None if !places.is_empty() => canvas.fill(frame.area, SHADE),
        None => {}
    }
}

fn radius(points: usize) -> f64 {
    if points > DENSE { 1.5 } else { MARKER_RADIUS }
}

fn draw_model(
    canvas: &Canvas,
    panel: &Panel,
    series: &Series,
    look: Look,
    at: impl Fn(f64, f64) -> Place,
    labels: &mut Labels,
) {
    let mut points = series.model.clone();
    points.sort_by(|a, b| a.x.total_cmp(&b.x));
    let steps: Vec<_> = points.windows(2).collect();
    let standing = |step: &[super::Modelled]| step[0].standing.max(step[1].standing);
    for run in steps.chunk_by(|a, b| standing(a) == standing(b)) {
        let ends = [&run[0][0]].into_iter().chain(run.iter().map(|step| &step[1]));
        let places: Vec<_> = ends.map(|point| at(point.x, point.y)).collect();
        canvas.line(&places, model_pen(look.colour, standing(run[0])));
        labels.avoid_line(&places);
    }
    if let [only] = points[..] {
        let (x, y) = at(only.x, only.y);
        canvas.line(&[(x - 7.0, y), (x + 7.0, y)], model_pen(look.colour, only.standing));
    }
    points
        .iter()
        .filter(|point| point.is_bound)
        .for_each(|point| bound_arrow(canvas, at(point.x, point.y), true, look.colour));
    let stride = points.len().div_ceil(DENSE).max(1);
    let alone = points.iter().filter(|point| series.measured_at(point.x).is_none());
    let places: Vec<_> = alone.step_by(stride).map(|point| at(point.x, point.y)).collect();
    look.hollow(canvas, &places, MARKER_RADIUS);
    // In greyscale, only its markers tell whose line it is.
    if panel.series.len() > 1 {
        let beside = points.iter().filter(|point| series.measured_at(point.x).is_some());
        let places: Vec<_> = beside.step_by(stride).map(|point| at(point.x, point.y)).collect();
        look.hollow(canvas, &places, 1.7);
    }
}

fn draw_measured(
    canvas: &Canvas,
    panel: &Panel,
    scale: &Scale,
    series: &Series,
    look: Look,
    at: impl Fn(f64, f64) -> Place,
    labels: &mut Labels,
) {
    let mut places: Vec<_> = series.measured.iter().map(|sample| at(sample.x, sample.y)).collect();
    places.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Where no line could be taken for a model, a faint one leads the eye.
    if panel.shape == Shape::Lines && panel.modelled().next().is_none() {
        canvas.line(&places, Pen::solid(blend(look.colour, WHITE, 0.55), 0.7));
        labels.avoid_line(&places);
    }
    for sample in &series.measured {
        if sample.is_bound {
            bound_arrow(canvas, at(sample.x, sample.y), true, look.colour);
        }
        if let Some((low, high)) = sample.interval {
            whisker(canvas, (low, high), scale, |end| at(sample.x, end), look.colour);
            labels.avoid_line(&[at(sample.x, low), at(sample.x, high)]);
        }
    }
    look.filled(canvas, &places, if panel.shape == Shape::Parity { 1.7 } else { radius(places.len()) });
    places.into_iter().for_each(|place| labels.avoid_marker(place));
}

fn annotate(canvas: &Canvas, panel: &Panel, frame: Frame, looks: &Looks, mut labels: Labels) {
    let area = frame.area;
    let level = panel
        .y_rules
        .iter()
        .map(|rule| (rule, [1.0, 0.5, 0.0].map(|share| (area.x(share), frame.at(0.0, rule.at).1))));
    let upright = panel
        .x_rules
        .iter()
        .map(|rule| (rule, [1.0, 0.5, 0.0].map(|share| (frame.at(rule.at, 0.0).0, area.y(share)))));
    let rules: Vec<_> = level.chain(upright).collect();
    for (_, places) in &rules {
        canvas.line(places, RULE);
        labels.avoid_line(places);
    }
    for mark in &panel.marks {
        let place = frame.at(mark.x, mark.y);
        let colour = if mark.published && looks.0.len() > 1 { looks.of(&mark.series).colour } else { INK };
        if mark.published { Look::STAR } else { Look::DIAMOND }.coloured(colour).outlined(canvas, place, 3.6);
        labels.avoid_marker(place);
    }
    // The legend names the source of published figures, which is enough while there is one.
    let one_source = panel.marks.array_windows().all(|[one, next]| one.label == next.label);
    for mark in panel.marks.iter().filter(|mark| !(mark.published && one_source)) {
        labels.write(canvas, &mark.label, &[frame.at(mark.x, mark.y)], 4.5);
    }
    for (rule, places) in &rules {
        labels.write(canvas, &rule.label, places, 1.5);
    }
}

/// The diagonal, in a band for 10% either way.
fn diagonal(canvas: &Canvas, frame: Frame) {
    let (low, high) = (frame.y.low, frame.y.high);
    let band = [
        (low, low),
        (low, low * 1.1),
        (high / 1.1, high),
        (high, high),
        (high, high * 0.9),
        (low / 0.9, low),
    ];
    canvas.polygon(&band.map(|(x, y)| frame.at(x, y)), blend(GREY, WHITE, 0.85));
    canvas.line(&[frame.at(low, low), frame.at(high, high)], axes::AXIS);
}

/// Returns where the panel ends.
pub fn draw(canvas: &Canvas, panel: &Panel, scales: &Scales, slot: PanelSlot, looks: &Looks) -> f64 {
    let left = slot.area.left + slot.margin;
    let parity = panel.shape == Shape::Parity;
    let height = if parity { slot.area.right - left } else { slot.height };
    let area = Area { left, bottom: slot.area.top + height, ..slot.area };
    let frame = Frame { area, x: if parity { &scales.y } else { &scales.x }, y: &scales.y };
    let dodged = |index| move |x, y| (frame.at(x, y).0 + dodge(panel, index), frame.at(x, y).1);
    shade(canvas, panel, frame);
    for (index, series) in panel.series.iter().enumerate() {
        draw_band(canvas, series, looks.of(&series.name), dodged(index));
    }
    axes::horizontal_grid(canvas, area, frame.y);
    if parity {
        axes::vertical_grid(canvas, area, frame.x);
        diagonal(canvas, frame);
    }
    axes::left(canvas, area, frame.y);
    axes::left_label(canvas, slot.area.left, area, &panel.y.label);

    let mut labels = Labels::within(area);

    for (index, series) in panel.series.iter().enumerate() {
        draw_model(canvas, panel, series, looks.of(&series.name), dodged(index), &mut labels);
    }
    for (index, series) in panel.series.iter().enumerate() {
        draw_regimes(canvas, series, looks.of(&series.name), dodged(index));
        draw_measured(canvas, panel, frame.y, series, looks.of(&series.name), dodged(index), &mut labels);
    }
    annotate(canvas, panel, frame, looks, labels);

    let mut lowest = area;
    if let Some((kind, errors)) = &scales.residual {
        axes::bottom_line(canvas, area, frame.x);
        lowest = Area { top: area.bottom + 8.0, bottom: area.bottom + 8.0 + RESIDUAL_HEIGHT, ..area };
        residual::draw(
            canvas,
            panel,
            *kind,
            Frame { area: lowest, y: errors, ..frame },
            looks,
            slot.area.left,
        );
    }
    if slot.shares_x {
        axes::bottom_line(canvas, lowest, frame.x);
        return lowest.bottom + 3.0;
    }
    axes::bottom(canvas, lowest, frame.x, &panel.x.label, slot.area.right + 2.0)
}
