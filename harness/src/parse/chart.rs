//! The `[chart]` table, in an experiment or in a file of its own.

use regex::Regex;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

use super::entry::{Entry, TomlValue, usual_spelling};
use super::file::{document, metric, read_text, word};
use super::origin::{Origin, SourceFile, unknown};
use super::{Experiment, Variables};
use crate::exit::BadInput;
use crate::spec::Metric;

const NAMES: [&str; 11] = [
    "style", "x", "series", "metrics", "title", "x_label", "y_label", "x_scale", "y_scale", "height", "font",
];
const POINTS_PER_INCH: f64 = 72.0;
const LENGTH_UNITS: [(&str, f64); 5] = [
    ("in", POINTS_PER_INCH),
    ("cm", POINTS_PER_INCH / 2.54),
    ("mm", POINTS_PER_INCH / 25.4),
    ("pt", 1.0),
    ("", POINTS_PER_INCH),
];

/// What it leaves open is chosen to fit the sweep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChartChoice {
    pub style: Option<ChartStyle>,
    /// The key along the horizontal axis.
    pub x: Option<String>,
    /// The key that tells series apart, or the vertical axis of a heat map.
    pub series: Option<String>,
    pub metrics: Vec<Metric>,
    pub title: Option<String>,
    pub x_label: Option<String>,
    /// One for each metric, as far as they go.
    pub y_label: Vec<String>,
    pub x_scale: Option<AxisScale>,
    pub y_scale: Option<AxisScale>,
    pub height_pt: Option<f64>,
    pub font: ChartFont,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ChartStyle {
    Lines,
    HeatMap,
    Distribution,
    TimeSeries,
    CpuLoad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AxisScale {
    Linear,
    Log,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChartFont {
    pub family: Option<String>,
    /// Of the smallest text.
    pub size_pt: Option<f64>,
}

fn height_pt(text: &str) -> Result<f64, &'static str> {
    let text = text.trim().to_lowercase();
    let length =
        |(unit, points): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * points);
    match LENGTH_UNITS.into_iter().find_map(length) {
        Some(points) if (POINTS_PER_INCH..=12.0 * POINTS_PER_INCH).contains(&points) => Ok(points.round()),
        _ => Err("`height`: allowed: 1 to 12 inches, as in 2.5, \"2.5in\", \"6cm\", \"60mm\" or \"180pt\""),
    }
}

/// A family, a size, or both, as in `serif 9pt`. A family's name may end in a number, so beside one a size has its unit.
fn font(text: &str) -> Result<ChartFont, &'static str> {
    let spaced_unit = Regex::new(r"([0-9]) +pt\b").expect("the pattern is constant");
    let text = spaced_unit.replace_all(&text.trim().to_lowercase(), "${1}pt").into_owned();
    let (sizes, family): (Vec<_>, Vec<_>) = text
        .split_whitespace()
        .partition(|word| word.strip_suffix("pt").unwrap_or(&text).parse::<f64>().is_ok());
    let size_pt = sizes.first().and_then(|size| size.trim_end_matches("pt").parse().ok());
    if text.is_empty() || sizes.len() > 1 || size_pt.is_some_and(|size| !(7.0..=11.0).contains(&size)) {
        return Err(
            "`font`: write a family, a size of 7pt to 11pt for the smallest text, or both, as in \"serif 8pt\"",
        );
    }
    Ok(ChartFont {
        family: (!family.is_empty()).then(|| family.join(" ").trim_end_matches(',').into()),
        size_pt,
    })
}

impl ChartChoice {
    /// Takes over the keys that the table has, and keeps the others.
    pub(super) fn take(&mut self, table: &TomlValue) -> Result<(), BadInput> {
        let key = |node: &TomlValue| {
            Entry::key(&usual_spelling(&node.text()?), &node.place, None, node.variables)
                .map(|key| key.name.into())
        };
        for (name, place, node) in table.fields()? {
            let refusal = |cause| node.place.refuse(cause);
            match name.as_str() {
                "style" => self.style = Some(word(&node, "style")?),
                "x" => self.x = Some(key(&node)?),
                "series" => self.series = Some(key(&node)?),
                "metrics" => self.metrics = node.items().iter().map(metric).collect::<Result<_, _>>()?,
                "title" => self.title = Some(node.text()?),
                "x_label" => self.x_label = Some(node.text()?),
                "y_label" => {
                    self.y_label = node.items().iter().map(TomlValue::text).collect::<Result<_, _>>()?
                }
                "x_scale" => self.x_scale = Some(word(&node, "scale")?),
                "y_scale" => self.y_scale = Some(word(&node, "scale")?),
                "height" => self.height_pt = Some(height_pt(&node.text()?).map_err(refusal)?),
                "font" => self.font = font(&node.text()?).map_err(refusal)?,
                _ => return Err(place.refuse(unknown("key", &name, NAMES))),
            }
        }
        Ok(())
    }

    /// Lays a file's `[chart]` table over that of each experiment. The file may be a whole experiment.
    pub fn apply_file(path: &str, experiments: &mut [Experiment]) -> Result<Self, BadInput> {
        let (source, variables) = (SourceFile::of(path, &read_text(path)?), Variables::of(experiments));
        let root = document(&source)?;
        let parts =
            TomlValue { value: &root, place: Origin::File(source.clone(), 0..0), variables: &variables }
                .fields()?;
        let Some((.., table)) = parts.iter().find(|(name, ..)| name == "chart") else {
            return Err(BadInput::at(path, "it has no [chart] table; put a line `[chart]` above the keys"));
        };
        let mut given = Self::default();
        given.take(table)?;
        if given.x.is_some() && given.x == given.series {
            return Err(BadInput::at(path, "`x` and `series` name the same key"));
        }
        for Experiment { chart, .. } in experiments {
            // The stored labels are those of the stored axes.
            if given.x.is_some() && given.x != chart.x {
                chart.x_label = None;
            }
            if !given.metrics.is_empty() && given.metrics != chart.metrics {
                chart.y_label.clear();
            }
            // A key that moves to the series leaves the axis to another.
            if given.series.is_some() && given.series == chart.x {
                (chart.x, chart.x_label) = (None, None);
            }
            chart.take(table)?;
        }
        Ok(given)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heights_and_fonts_are_read_as_people_write_them() {
        for text in ["2.5", "2.5in", " 2.5 IN", "6.35cm", "63.5 mm", "180pt"] {
            assert_eq!(height_pt(text), Ok(180.0), "{text}");
        }
        assert!(["180", "2,5", "tall", "nan", "0"].iter().all(|text| height_pt(text).is_err()));
        let read = |text| font(text).map(|font| (font.family, font.size_pt));
        assert_eq!(read("9"), Ok((None, Some(9.0))));
        assert_eq!(read("Times New Roman, 8 pt"), Ok((Some("times new roman".into()), Some(8.0))));
        assert_eq!(read("Source Sans 3"), Ok((Some("source sans 3".into()), None)));
        assert!(["6", "serif 30pt", ""].iter().all(|text| font(text).is_err()));
    }
}
