//! A chart as a PDF. It knows only what our SVGs hold: paths and text, in opaque colours.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Context, Result};
use miniz_oxide::deflate::compress_to_vec_zlib;
use pdf_writer::types::{CidFontType, FontFlags, LineJoinStyle, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Rect, Ref, Str, Stream};
use resvg::tiny_skia::{PathSegment, Point, Transform};
use resvg::usvg::{FontData, FontKey, Group, Node, Paint, Path, Text, Tree};
use skrifa::instance::{LocationRef, Size};
use skrifa::metrics::Metrics;
use skrifa::string::StringId;
use skrifa::{FontRef, MetadataProvider, Tag};
use subsetter::GlyphRemapper;

const IDENTITY: SystemInfo =
    SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

/// What a page uses of one font.
struct Subset {
    key: FontKey,
    font: FontData,
    units_per_em: f32,
    glyphs: GlyphRemapper,
    /// What each glyph, by its number in the subset, gives when it is copied.
    texts: BTreeMap<u16, String>,
}

struct PdfPage<'a> {
    tree: &'a Tree,
    content: Content,
    subsets: Vec<Subset>,
}

pub fn render(tree: &Tree) -> Result<Vec<u8>> {
    let (width, height) = (tree.size().width(), tree.size().height());
    let mut page = PdfPage { tree, content: Content::new(), subsets: Vec::new() };
    // In a PDF, y runs upwards.
    page.content.transform([1.0, 0.0, 0.0, -1.0, 0.0, height]).set_line_join(LineJoinStyle::RoundJoin);
    page.group(tree.root());

    let (mut pdf, mut next) = (Pdf::new(), Ref::new(1));
    let [catalog, pages, only_page, content] = [(); 4].map(|()| next.bump());
    let mut fonts = Vec::new();
    for subset in &page.subsets {
        fonts.push((format!("F{}", fonts.len()), subset.embed(&mut pdf, &mut next)?));
    }
    pdf.catalog(catalog).pages(pages);
    pdf.pages(pages).kids([only_page]).count(1);
    let mut sheet = pdf.page(only_page);
    sheet.parent(pages).media_box(Rect::new(0.0, 0.0, width, height)).contents(content);
    sheet.resources().fonts().pairs(fonts.iter().map(|(name, font)| (Name(name.as_bytes()), font)));
    sheet.finish();
    compressed(&mut pdf, content, &page.content.finish(), |_| {});
    Ok(pdf.finish())
}

impl PdfPage<'_> {
    fn group(&mut self, group: &Group) {
        self.content.save_state().transform(matrix(group.transform()));
        for node in group.children() {
            match node {
                Node::Group(group) => self.group(group),
                Node::Path(path) => self.path(path),
                Node::Text(text) => self.text(text),
                Node::Image(_) => {}
            }
        }
        self.content.restore_state();
    }

    /// Our paths are stroked or filled, never both.
    fn path(&mut self, path: &Path) {
        if let Some(stroke) = path.stroke() {
            let [red, green, blue] = rgb(stroke.paint());
            self.content.set_stroke_rgb(red, green, blue).set_line_width(stroke.width().get());
            self.trace(path).stroke();
        } else if let Some(fill) = path.fill() {
            let [red, green, blue] = rgb(fill.paint());
            self.content.set_fill_rgb(red, green, blue);
            self.trace(path).fill_nonzero();
        }
    }

    fn trace(&mut self, path: &Path) -> &mut Content {
        let mut last = Point::zero();
        for segment in path.data().segments() {
            match segment {
                PathSegment::MoveTo(to) => self.content.move_to(to.x, to.y),
                PathSegment::LineTo(to) => self.content.line_to(to.x, to.y),
                PathSegment::CubicTo(a, b, to) => self.content.cubic_to(a.x, a.y, b.x, b.y, to.x, to.y),
                // PDF has only cubic curves.
                PathSegment::QuadTo(via, to) => {
                    let near = |end: Point| [(end.x + 2.0 * via.x) / 3.0, (end.y + 2.0 * via.y) / 3.0];
                    let ([ax, ay], [bx, by]) = (near(last), near(to));
                    self.content.cubic_to(ax, ay, bx, by, to.x, to.y)
                }
                PathSegment::Close => self.content.close_path(),
            };
            if let PathSegment::MoveTo(to)
            | PathSegment::LineTo(to)
            | PathSegment::QuadTo(_, to)
            | PathSegment::CubicTo(_, _, to) = segment
            {
                last = to;
            }
        }
        &mut self.content
    }

    fn text(&mut self, text: &Text) {
        let glyphs = || text.layouted().iter().flat_map(|span| &span.positioned_glyphs);
        let Some(places) = glyphs().map(|glyph| self.subset_of(glyph.font)).collect::<Option<Vec<_>>>()
        else {
            return self.group(text.flattened());
        };
        // A line of ours has one colour.
        let Some(fill) = text.layouted().first().and_then(|span| span.fill.as_ref()) else { return };
        let [red, green, blue] = rgb(fill.paint());
        self.content.set_fill_rgb(red, green, blue).begin_text();
        let mut current = None;
        for (glyph, place) in glyphs().zip(places) {
            let subset = &mut self.subsets[place];
            let number = subset.glyphs.remap(glyph.id.0 as u16);
            if !glyph.text.is_empty() {
                subset.texts.entry(number).or_insert_with(|| glyph.text.clone());
            }
            if current.replace(place) != Some(place) {
                self.content.set_font(Name(format!("F{place}").as_bytes()), glyph.font_size());
            }
            // The glyph's transform includes the font's size, which the PDF applies by itself.
            let scale = subset.units_per_em / glyph.font_size();
            self.content.set_text_matrix(matrix(glyph.outline_transform().pre_scale(scale, scale)));
            self.content.show(Str(&number.to_be_bytes()));
        }
        self.content.end_text();
    }

    /// None for a variable, colour or bitmap font: a PDF cannot hold those, so it gets outlines.
    /// The others number their glyphs in 16 bits.
    fn subset_of(&mut self, key: FontKey) -> Option<usize> {
        if let Some(place) = self.subsets.iter().position(|subset| subset.key == key) {
            return Some(place);
        }
        let font = self.tree.font(key)?;
        let face = FontRef::from_index(font.as_bytes(), font.index).ok()?;
        let has = |table| face.table_data(Tag::new(table)).is_some();
        let is_plain = (has(b"glyf") || has(b"CFF ")) && !has(b"fvar") && !has(b"COLR");
        if !is_plain {
            return None;
        }
        self.subsets.push(Subset {
            key,
            font: font.clone(),
            units_per_em: face.metrics(Size::unscaled(), LocationRef::default()).units_per_em.into(),
            glyphs: GlyphRemapper::new(),
            texts: BTreeMap::new(),
        });
        Some(self.subsets.len() - 1)
    }
}

impl Subset {
    fn embed(&self, pdf: &mut Pdf, next: &mut Ref) -> Result<Ref> {
        let [font, glyphs, descriptor, file, unicode] = [(); 5].map(|()| next.bump());
        let (data, index) = (self.font.as_bytes(), self.font.index);
        let face = FontRef::from_index(data, index)?;
        let name = face.localized_strings(StringId::POSTSCRIPT_NAME).english_or_first();
        let name = name.context("a font has no name")?.to_string();
        let program = subsetter::subset(data, index, &self.glyphs)
            .with_context(|| format!("cannot embed the font {name}"))?;
        let thousandths = |units: f32| units * 1000.0 / self.units_per_em;
        // Six capitals tell subsets apart when several charts go into one paper.
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&program).to_le_bytes();
        let tag: String = hash[..6].iter().map(|byte| char::from(b'A' + byte % 26)).collect();
        let name = format!("{tag}+{name}");
        let name = Name(name.as_bytes());

        let (kind, file_key) = if let Some(cff) = FontRef::new(&program)?.table_data(Tag::new(b"CFF ")) {
            compressed(pdf, file, cff.as_bytes(), |stream| {
                _ = stream.pair(Name(b"Subtype"), Name(b"CIDFontType0C"))
            });
            (CidFontType::Type0, Name(b"FontFile3"))
        } else {
            compressed(pdf, file, &program, |stream| _ = stream.pair(Name(b"Length1"), program.len() as i32));
            (CidFontType::Type2, Name(b"FontFile2"))
        };
        pdf.type0_font(font)
            .base_font(name)
            .encoding_predefined(Name(b"Identity-H"))
            .descendant_font(glyphs)
            .to_unicode(unicode);

        let mut cid = pdf.cid_font(glyphs);
        cid.subtype(kind).base_font(name).system_info(IDENTITY).font_descriptor(descriptor);
        if kind == CidFontType::Type2 {
            cid.cid_to_gid_map_predefined(Name(b"Identity"));
        }
        let widths = face.glyph_metrics(Size::unscaled(), LocationRef::default());
        let advance = |glyph: u16| thousandths(widths.advance_width(glyph.into()).unwrap_or(0.0));
        cid.widths().consecutive(0, self.glyphs.remapped_gids().map(advance));
        cid.finish();

        let Metrics { bounds, ascent, descent, .. } = face.metrics(Size::unscaled(), LocationRef::default());
        let bounds = bounds.unwrap_or_default();
        let [left, bottom, right, top, ascent, descent] =
            [bounds.x_min, bounds.y_min, bounds.x_max, bounds.y_max, ascent, descent].map(thousandths);
        let mut about = pdf.font_descriptor(descriptor);
        about
            .name(name)
            .flags(FontFlags::SYMBOLIC)
            .bbox(Rect::new(left, bottom, right, top))
            .ascent(ascent)
            .descent(descent);
        // Required, but used only to imitate a font that is not embedded.
        about.italic_angle(0.0).cap_height(ascent).stem_v(80.0);
        about.pair(file_key, file);
        about.finish();

        let mut map = UnicodeCmap::new(Name(b"Custom"), IDENTITY);
        for (&glyph, text) in &self.texts {
            map.pair_with_multiple(glyph, text.chars());
        }
        compressed(pdf, unicode, &map.finish(), |_| {});
        Ok(font)
    }
}

fn compressed(pdf: &mut Pdf, id: Ref, bytes: &[u8], describe: impl FnOnce(&mut Stream)) {
    describe(pdf.stream(id, &compress_to_vec_zlib(bytes, 6)).filter(Filter::FlateDecode));
}

fn matrix(Transform { sx, ky, kx, sy, tx, ty }: Transform) -> [f32; 6] {
    [sx, ky, kx, sy, tx, ty]
}

/// Only a colour font's glyph can have a gradient; it becomes grey.
fn rgb(paint: &Paint) -> [f32; 3] {
    match paint {
        Paint::Color(colour) => [colour.red, colour.green, colour.blue].map(|part| f32::from(part) / 255.0),
        _ => [0.5; 3],
    }
}

#[cfg(test)]
mod tests {
    use miniz_oxide::inflate::decompress_to_vec_zlib;
    use resvg::usvg::{Options, Resolvers};

    use super::*;
    use crate::render::chart::Typeface;

    #[test]
    fn text_stays_text_in_a_small_embedded_font() {
        let svg =
            r#"<svg xmlns="http://www.w3.org/2000/svg"><text y="20" font-family="Arimo">5 µs</text></svg>"#;
        let resolvers = Resolvers { font: &Typeface::default().fonts_for(svg), ..Default::default() };
        let draw = || render(&Tree::from_str(svg, &Options::default(), &resolvers).unwrap()).unwrap();
        let pdf = draw();
        assert_eq!(pdf, draw());
        assert!(pdf.len() < 10_000 && String::from_utf8_lossy(&pdf).contains("/FontFile2"));

        let starts = (0..pdf.len()).filter(|&at| pdf[..at].ends_with(b"\nstream\n"));
        let streams: Vec<_> = starts.flat_map(|at| decompress_to_vec_zlib(&pdf[at..]).unwrap()).collect();
        let streams = String::from_utf8_lossy(&streams);
        assert_eq!(streams.matches(" Tj").count(), 4);
        assert!(streams.contains("<0003> <00B5>"), "the third glyph copies as µ");
    }
}
