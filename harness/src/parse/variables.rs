//! `[vars]`: sweeps of the user's own, which reach a program through placeholders.

use std::collections::BTreeSet;

use super::entry::usual_spelling;
use super::keys::VARS;
use super::{Draft, Entry, Experiment, KEYS, Key, Value, placeholders};
use crate::spec::Metric;

const MOST_LETTERS: usize = 64;
/// The columns of the CSV files that are neither keys nor metrics, and `{port}`.
const RESERVED: [&str; 18] = [
    "port",
    "experiment",
    "point",
    "repetition",
    "attempt",
    "seed",
    "status",
    "note",
    "metric",
    "unit",
    "measured",
    "ci_low",
    "ci_high",
    "predicted",
    "formula",
    "error",
    "trials",
    "extrapolated",
];

/// The names that may be given values besides the fixed keys.
#[derive(Clone, Debug, Default)]
pub struct Variables(BTreeSet<String>);

impl Variables {
    pub fn check_name(name: &str) -> Result<(), String> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_key = KEYS.iter().any(|key| key.name == name || key.column() == name);
        let is_column = ["_usec", "nr_", "lower_bound"].iter().any(|part| name.contains(part));
        if !is_plain || name.len() > MOST_LETTERS {
            Err(format!(
                "a variable's name is up to {MOST_LETTERS} letters, digits and `_`, and starts with a letter"
            ))
        } else if is_key || is_column || RESERVED.contains(&name) || name.parse::<Metric>().is_ok() {
            Err(format!("`{name}` is one of throttlelab's own names; choose another, such as `my_{name}`"))
        } else {
            Ok(())
        }
    }

    pub(super) fn named(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().filter(|name| Self::check_name(name).is_ok()).collect())
    }

    /// Those that the drafts declare, and those that stand as placeholders in them or in these arguments.
    pub fn offered(drafts: &[Draft], arguments: &[String]) -> Self {
        let entries = || drafts.iter().flat_map(|draft| draft.cases.iter().flatten().chain(&draft.entries));
        let values = entries().filter(|entry| entry.key.takes_placeholders()).flat_map(|entry| &entry.values);
        let texts = values
            .filter_map(|(value, _)| value.as_ref().map(Value::to_string))
            .chain(arguments.iter().cloned());
        let mentioned =
            texts.flat_map(|text| placeholders::names(&text).map(usual_spelling).collect::<Vec<_>>());
        Self::named(Self::among(entries()).into_iter().chain(mentioned))
    }

    pub fn of(experiments: &[Experiment]) -> Self {
        Self::named(experiments.iter().flat_map(|experiment| experiment.variables.clone()))
    }

    pub(super) fn among<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<String> {
        let names = entries.filter(|entry| entry.key.table == VARS).map(|entry| entry.key.name.to_owned());
        Vec::from_iter(names.collect::<BTreeSet<_>>())
    }

    /// The fixed keys, and then these.
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> {
        KEYS.iter().chain(self.0.iter().map(|name| Key::variable(name)))
    }
}
