//! What every chart has around its panels: a title, a legend and notes; and making it all fit a height.

use super::canvas::{Align, Area, Canvas};
use super::font::Font;
use super::legend::{LegendEntry, Symbol};
use super::style::{GREY, INK, LABEL, SMALL, TITLE};
use super::{Drawing, Typeface, legend};
use crate::terminal::with_full_stop;

const MARGIN: f64 = 4.0;
/// Six inches, and less where a page must hold a caption too.
const TALLEST_COLUMN: f64 = 432.0;
const TALLEST_WITH_CAPTION: f64 = 378.0;
/// That leaves room for so many letters of caption. Each further one takes this much of a column's height.
const CAPTION_LETTERS: usize = 560;
const HEIGHT_PER_LETTER: f64 = 0.28;
/// However long the caption is.
const LEAST_WITH_CAPTION: f64 = 288.0;
/// The least and the greatest factor on the usual height of plots.
const STRETCHES: (f64, f64) = (0.5, 8.0);

/// The columns of a two-column paper that a chart spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Width {
    /// 3.33 inches
    One,
    /// 7 inches
    Two,
}

impl Width {
    pub(super) fn points(self) -> f64 {
        if self == Self::One { 240.0 } else { 504.0 }
    }
}

/// How a chart is put on paper. Lengths are in points.
#[derive(Clone, Debug)]
pub struct Layout {
    pub width: Width,
    pub height: Option<f64>,
    /// No title, notes or errors: a caption will stand beside it.
    pub paper: bool,
    pub typeface: Typeface,
    /// The size of its smallest text.
    pub text_size: Option<f64>,
}

impl Layout {
    pub fn of(width: Width) -> Self {
        Self { width, height: None, paper: false, typeface: Typeface::default(), text_size: None }
    }

    /// For larger text, a chart is laid out on less room and then enlarged.
    pub(super) fn zoom(&self) -> f64 {
        self.text_size.map_or(1.0, |size| size / SMALL.size)
    }

    /// Whether parts may be left out to fit a column. A height that was asked for costs no data.
    pub(super) fn may_leave_out(&self) -> bool {
        self.width == Width::One && self.height.is_none()
    }
}

/// Draws from the top of its area, with plots this many times their usual height, and returns where it ends.
pub trait Body: Fn(&Canvas, Area, f64) -> f64 {}
impl<T: Fn(&Canvas, Area, f64) -> f64> Body for T {}

pub struct Page<'a, B> {
    pub layout: &'a Layout,
    pub title: &'a str,
    pub subtitle: &'a str,
    pub legend: Vec<Vec<LegendEntry>>,
    /// They end the legend, and so stay on paper.
    pub remarks: Vec<String>,
    pub notes: &'a [String],
    /// What its marks are, for the caption.
    pub description: String,
    pub body: B,
}

/// With a capital and a full stop.
fn sentence(text: &str) -> String {
    let mut letters = text.trim().chars();
    let Some(first) = letters.next() else { return String::new() };
    with_full_stop(&format!("{}{}", first.to_uppercase(), letters.as_str()))
}

impl<B: Body> Page<'_, B> {
    /// The legend has rows of its own above the body, so it never covers data. Returns the height.
    fn paint(&self, canvas: &Canvas, stretch: f64) -> f64 {
        let width = self.layout.width.points() / self.layout.zoom();
        let paragraph = |text, top, font: Font, colour, lines| {
            canvas.lines(
                &font.wrap(text, width - 2.0 * MARGIN, lines),
                (MARGIN, top),
                font,
                colour,
                Align::Left,
            )
        };
        let from = |top| Area { left: MARGIN, top, right: width - MARGIN, bottom: top };
        let (mut top, mut notes) = (1.0, &[][..]);
        if !self.layout.paper {
            top = paragraph(self.title, MARGIN, TITLE, INK, 4);
            top = paragraph(self.subtitle, top + 1.0, LABEL, GREY, 6) + 4.0;
            notes = self.notes;
        }
        let remarks = self.remarks.iter().map(|remark| vec![LegendEntry(Symbol::None, remark.clone())]);
        top =
            legend::draw(canvas, &self.legend.iter().cloned().chain(remarks).collect::<Vec<_>>(), from(top));
        top = (self.body)(canvas, from(top + 5.0), stretch) + if notes.is_empty() { 0.0 } else { 4.0 };
        let bottom = notes.iter().fold(top, |top, note| paragraph(note, top, SMALL, GREY, 10)) + MARGIN;
        (bottom * self.layout.zoom()).ceil()
    }

    fn caption(&self) -> String {
        let parts = [&self.description, self.subtitle].into_iter();
        let sentences = parts.chain(self.notes.iter().chain(&self.remarks).map(String::as_str)).map(sentence);
        // The title may be the user's, and keeps its case.
        let sentences = [with_full_stop(self.title)].into_iter().chain(sentences);
        sentences.filter(|sentence| !sentence.is_empty()).collect::<Vec<_>>().join(" ")
    }

    fn tallest_beside_caption(&self) -> f64 {
        let further = self.caption().chars().count().saturating_sub(CAPTION_LETTERS);
        (TALLEST_WITH_CAPTION - HEIGHT_PER_LETTER * further as f64).max(LEAST_WITH_CAPTION)
    }

    /// The greatest stretch at which it is no taller than it may be.
    fn fitting_stretch(&self) -> Option<f64> {
        let (tallest, most) = match (self.layout.height, self.layout.width) {
            (Some(height), _) => (height.ceil(), STRETCHES.1),
            (None, Width::One) if self.layout.paper => (self.tallest_beside_caption(), 1.0),
            (None, Width::One) => (TALLEST_COLUMN, 1.0),
            (None, Width::Two) => return Some(1.0),
        };
        let fits = |stretch| self.paint(&Canvas::BLIND, stretch) <= tallest;
        if fits(most) {
            return Some(most);
        }
        let (mut low, mut high) = (STRETCHES.0, most);
        if !fits(low) {
            return None;
        }
        while high - low > 0.005 {
            let middle = f64::midpoint(low, high);
            if fits(middle) { low = middle } else { high = middle }
        }
        Some(low)
    }

    fn draw(&self, stretch: f64) -> Drawing {
        let height = self.paint(&Canvas::BLIND, stretch).max(self.layout.height.unwrap_or(0.0));
        let svg = Canvas::record(self.title, self.layout, height, |canvas| _ = self.paint(canvas, stretch));
        Drawing { svg, height, caption: self.caption(), typeface: self.layout.typeface.clone() }
    }
}

/// Draws the first of these forms of one chart that fits its height, or else the lowest of them.
pub fn draw_fitting<'a, B: Body>(layout: &Layout, forms: impl Iterator<Item = Page<'a, B>>) -> Drawing {
    layout.typeface.set(|| {
        let mut too_tall = Vec::new();
        for page in forms {
            match page.fitting_stretch() {
                Some(stretch) => return page.draw(stretch),
                None => too_tall.push(page),
            }
        }
        let lowest = too_tall.iter().min_by_key(|page| page.paint(&Canvas::BLIND, STRETCHES.0) as u64);
        lowest.expect("a chart has at least one form").draw(STRETCHES.0)
    })
}
