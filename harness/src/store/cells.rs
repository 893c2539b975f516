//! Cells that both CSV files share.

use super::Manifest;
use crate::parse::keys::Form;
use crate::parse::{Key, Point, Value, keys_of};
use crate::stats::rounded;

/// Keeps a spreadsheet from running a user's text as a formula.
pub fn text(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

/// Undoes [`text`].
pub fn plain(cell: &str) -> &str {
    cell.trim_prefix('\'')
}

/// What is absent is an empty cell, never 0.
pub fn number(value: Option<f64>) -> String {
    value.map_or_default(|value| rounded(value).to_string())
}

pub fn key_columns(manifest: &Manifest) -> impl Iterator<Item = String> + use<> {
    keys_of(&manifest.experiments).into_iter().map(Key::column)
}

/// `keys` are those of all the run's experiments.
pub fn key_cells(keys: &[&Key], point: &Point) -> impl Iterator<Item = String> {
    keys.iter().map(|key| match (key.form, point.settings.of(key)) {
        (_, None) => String::new(),
        (Form::Cores(_), Some(Value::Text(word))) => {
            point.spec.limits.cores.filter(|_| word == "same").unwrap_or(f64::INFINITY).to_string()
        }
        (_, Some(value)) => text(&value.to_string()),
    })
}
