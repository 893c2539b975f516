//! The family that a chart is set in, and the widths of its characters. The two built in have the
//! widths of Arial and of Times, so a layout also holds in a viewer that falls back on those.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use resvg::usvg::FontdbResolver;
use resvg::usvg::fontdb::{Database, Family, Query, Source, Weight};
use skrifa::instance::{LocationRef, Size};
use skrifa::{FontRef, MetadataProvider};

static FILES: [&[u8]; 4] = [
    include_bytes!("../../../assets/Arimo-Regular.ttf"),
    include_bytes!("../../../assets/Arimo-Bold.ttf"),
    include_bytes!("../../../assets/Tinos-Regular.ttf"),
    include_bytes!("../../../assets/Tinos-Bold.ttf"),
];
const SANS_NAMES: [&str; 5] = ["Arimo", "Liberation Sans", "Arial", "Helvetica", "sans-serif"];
const SERIF_NAMES: [&str; 5] = ["Tinos", "Liberation Serif", "Times New Roman", "Times", "serif"];
/// Characters beyond this one count as a full square, as Korean and Chinese ones are.
const LAST_MEASURED: char = '\u{22ff}';

static EMBEDDED: LazyLock<Arc<Database>> = LazyLock::new(|| {
    let mut fonts = Database::new();
    for bytes in FILES {
        fonts.load_font_source(Source::Binary(Arc::new(bytes)));
    }
    Arc::new(fonts)
});

/// Listing the system's fonts is slow, so it waits for a character or a family that needs them.
static WITH_SYSTEM: LazyLock<Arc<Database>> = LazyLock::new(|| {
    let mut fonts = Database::clone(&EMBEDDED);
    fonts.load_system_fonts();
    Arc::new(fonts)
});

static SANS: LazyLock<Typeface> =
    LazyLock::new(|| Typeface::load(&SANS_NAMES, &EMBEDDED).expect("the embedded font is valid"));

thread_local! {
    /// Of the chart that this thread is drawing.
    static CURRENT: RefCell<Typeface> = RefCell::default();
}

#[derive(Clone, Debug)]
pub struct Typeface {
    /// As an SVG's `font-family`.
    pub families: String,
    fonts: Arc<Database>,
    /// In ems, for regular and for bold.
    widths: Arc<[HashMap<char, f64>; 2]>,
}

impl Default for Typeface {
    fn default() -> Self {
        SANS.clone()
    }
}

fn widths(fonts: &Database, family: &str, weight: Weight) -> Option<HashMap<char, f64>> {
    let font = fonts.query(&Query { families: &[Family::Name(family)], weight, ..Query::default() })?;
    fonts.with_face_data(font, |data, index| {
        let face = FontRef::from_index(data, index).ok()?;
        let em = face.metrics(Size::unscaled(), LocationRef::default()).units_per_em;
        let (glyphs, metrics) =
            (face.charmap(), face.glyph_metrics(Size::unscaled(), LocationRef::default()));
        let width = |character| {
            let advance = metrics.advance_width(glyphs.map(character)?)?;
            Some((character, f64::from(advance) / f64::from(em)))
        };
        Some((' '..=LAST_MEASURED).filter_map(width).collect())
    })?
}

impl Typeface {
    fn load(names: &[&str], fonts: &Arc<Database>) -> Option<Self> {
        let [regular, bold] = [Weight::NORMAL, Weight::BOLD].map(|weight| widths(fonts, names[0], weight));
        let quoted = |name: &&str| if name.contains(' ') { format!("'{name}'") } else { (*name).to_owned() };
        let families = names.iter().map(quoted).collect::<Vec<_>>().join(", ");
        Some(Self { families, fonts: Arc::clone(fonts), widths: Arc::new([regular?, bold?]) })
    }

    /// One of the two built in, by any of their names, or else a family that is installed.
    pub fn named(name: &str) -> Result<Self, String> {
        let is_it = |known: &str| known.eq_ignore_ascii_case(name);
        let found = if is_it("sans") || SANS_NAMES.into_iter().any(is_it) {
            Some(Self::default())
        } else if SERIF_NAMES.into_iter().any(is_it) {
            Self::load(&SERIF_NAMES, &EMBEDDED)
        } else {
            let mut installed = WITH_SYSTEM.faces().flat_map(|face| &face.families).map(|(family, _)| family);
            installed
                .find(|family| is_it(family))
                .and_then(|family| Self::load(&[family, "sans-serif"], &WITH_SYSTEM))
        };
        found.ok_or_else(|| format!("no font `{name}` is installed; `sans` and `serif` are built in"))
    }

    /// In ems; `None` for a character that another font must supply.
    pub(super) fn width(&self, character: char, bold: bool) -> Option<f64> {
        self.widths[usize::from(bold)].get(&character).copied()
    }

    /// The fonts that it takes to set this text.
    pub(super) fn fonts_for(&self, text: &str) -> FontdbResolver {
        let is_covered =
            text.chars().all(|character| character.is_ascii() || self.width(character, false).is_some());
        let fonts = Arc::clone(if is_covered { &self.fonts } else { &WITH_SYSTEM });
        FontdbResolver::new(|| fonts)
    }

    /// All that `draw` measures and writes is in this typeface.
    pub(super) fn set<T>(&self, draw: impl FnOnce() -> T) -> T {
        let before = CURRENT.replace(self.clone());
        let drawn = draw();
        CURRENT.set(before);
        drawn
    }

    pub(super) fn with_current<T>(read: impl FnOnce(&Self) -> T) -> T {
        CURRENT.with_borrow(read)
    }
}
