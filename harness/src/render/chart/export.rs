//! A finished chart, and its files.

use std::path::Path;

use anyhow::{Context, Result};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{Options, Resolvers, Tree};

use super::{Typeface, pdf};
use crate::store::Outputs;

const PNG_DOTS_PER_INCH: f32 = 216.0;
const POINTS_PER_INCH: f32 = 72.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Svg,
    Png,
    Pdf,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Svg, Self::Png, Self::Pdf];
}

#[derive(Clone, Debug)]
pub struct Drawing {
    pub svg: String,
    /// In points.
    pub height: f64,
    /// What it shows, with all that its title and notes say, also where it has none.
    pub caption: String,
    pub(super) typeface: Typeface,
}

impl Drawing {
    /// `STEM.svg` and so on.
    pub fn files(&self, stem: &Path, formats: &[Format]) -> Result<Outputs> {
        let mut files = Outputs::default();
        let tree = formats.iter().any(|&format| format != Format::Svg).then(|| self.tree()).transpose()?;
        for format in formats {
            let path = stem.with_added_extension(format.to_string());
            let bytes = match (format, &tree) {
                (Format::Png, Some(tree)) => png(tree),
                (Format::Pdf, Some(tree)) => pdf::render(tree),
                _ => Ok(self.svg.clone().into_bytes()),
            };
            files.add(&path, bytes.with_context(|| format!("cannot draw {}", path.display()))?);
        }
        Ok(files)
    }

    fn tree(&self) -> Result<Tree> {
        let font = &self.typeface.fonts_for(&self.svg);
        let options = Options { dpi: POINTS_PER_INCH, ..Default::default() };
        Ok(Tree::from_str(&self.svg, &options, &Resolvers { font, ..Default::default() })?)
    }
}

fn png(tree: &Tree) -> Result<Vec<u8>> {
    let zoom = PNG_DOTS_PER_INCH / POINTS_PER_INCH;
    let [width, height] =
        [tree.size().width(), tree.size().height()].map(|side| (side * zoom).round() as u32);
    let mut pixmap = Pixmap::new(width, height).context("the chart is too large")?;
    resvg::render(tree, Transform::from_scale(zoom, zoom), &mut pixmap.as_mut());

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    let per_metre = (PNG_DOTS_PER_INCH / 0.0254).round() as u32;
    encoder.set_pixel_dims(Some(png::PixelDimensions {
        xppu: per_metre,
        yppu: per_metre,
        unit: png::Unit::Meter,
    }));
    // Every pixel is opaque, so premultiplied alpha is plain alpha.
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_deflate_compression(png::DeflateCompression::Level(2));
    encoder.set_filter(png::Filter::Up);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixmap.data())?;
    writer.finish()?;
    Ok(bytes)
}
