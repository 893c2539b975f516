//! The resolved value of a key.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::parse::Key;
use crate::parse::secrets::MASK;

/// A further class of requests in a pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassSetting {
    pub share: f64,
    pub compute_ms: f64,
    pub wait_ms: f64,
    pub threads: usize,
}

/// Durations are in milliseconds and limits in cores; no limit is the text `max`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Flag(bool),
    Number(f64),
    Text(String),
    Words(Vec<String>),
    Classes(Vec<ClassSetting>),
    Variables(BTreeMap<String, String>),
}

impl Value {
    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Whether a secret in it has been hidden.
    pub fn is_masked(&self) -> bool {
        self.to_string().contains(MASK)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            _ => f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?),
        }
    }
}

/// The value of each key at one point. A key that is unset or does not apply is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(pub BTreeMap<String, Value>);

impl Settings {
    pub fn of(&self, key: &Key) -> Option<&Value> {
        self.get(key.name)
    }

    /// Looking a key up by its name is for this module alone.
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.number()
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub(super) fn flag(&self, key: &str) -> bool {
        self.get(key) == Some(&Value::Flag(true))
    }

    pub fn set(&mut self, key: &str, value: Value) {
        self.0.insert(key.to_owned(), value);
    }
}
