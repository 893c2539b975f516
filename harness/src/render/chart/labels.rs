//! Finds room for text inside a plot, away from the data and from other text.

use super::canvas::{Align, Area, Canvas, Pen, Place};
use super::style::{INK, SMALL};

pub struct Labels {
    bounds: Area,
    /// What is drawn already, and how bad it is to cover.
    taken: Vec<(Area, usize)>,
}

impl Labels {
    pub fn within(bounds: Area) -> Self {
        Self { bounds, taken: Vec::new() }
    }

    pub fn avoid_marker(&mut self, place: Place) {
        self.taken.push((Area::around(place, 3.0, 3.0), 10));
    }

    pub fn avoid_line(&mut self, places: &[Place]) {
        for &[(x, y), (next_x, next_y)] in places.array_windows() {
            let (across, down) = (next_x - x, next_y - y);
            let steps = (across.hypot(down) / 3.0).ceil().max(1.0);
            let along = (0..=steps as usize).map(|step| step as f64 / steps);
            self.taken.extend(
                along.map(|share| (Area::around((x + share * across, y + share * down), 0.8, 0.8), 1)),
            );
        }
    }

    /// Writes the text off a corner or side of one of the anchors; the earliest wins a tie.
    pub fn write(&mut self, canvas: &Canvas, text: &str, anchors: &[Place], gap: f64) {
        let text = SMALL.shorten(text, self.bounds.width() - 2.0);
        let (half_width, half_height) = (SMALL.width(&text) / 2.0 + 0.5, SMALL.size / 2.0 + 0.5);
        let rows = [-1.0, 1.0, 0.0, -2.2, 2.2];
        let sides = rows.iter().flat_map(|&down| [1.0, -1.0, 0.0].map(|across| (across, down)));
        let Area { left, top, right, bottom } = self.bounds;
        let candidates = anchors.iter().flat_map(|&(x, y)| {
            sides.clone().map(move |(across, down)| {
                let x = (x + across * (half_width + gap)).max(left + half_width).min(right - half_width);
                let y = (y + down * (half_height + gap)).max(top + half_height).min(bottom - half_height);
                Area::around((x, y), half_width, half_height)
            })
        });
        let harm = |area: &Area| {
            self.taken.iter().filter(|(taken, _)| taken.meets(*area)).map(|(_, harm)| harm).sum::<usize>()
        };
        if let Some(area) = candidates.min_by_key(harm) {
            canvas.text(&text, area.centre(), SMALL, INK, Align::Center);
            self.taken.push((area, 100));
            if let [anchor] = anchors {
                lead(canvas, *anchor, area, gap);
            }
        }
    }
}

/// Joins a label to its mark if another would fit between them.
fn lead(canvas: &Canvas, (x, y): Place, label: Area, gap: f64) {
    let end = (label.centre().0, y.clamp(label.top, label.bottom));
    let (across, down) = (end.0 - x, end.1 - y);
    if down.abs() > gap + SMALL.size / 2.0 {
        let skipped = gap / across.hypot(down);
        canvas.line(&[(x + skipped * across, y + skipped * down), end], Pen::solid(INK, 0.4));
    }
}
