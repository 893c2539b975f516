//! Whose lock a figure was taken with, which every chart, table and caption must say.

use super::Spec;

pub fn has_lock(spec: &Spec) -> bool {
    spec.workload().is_some_and(|workload| workload.gil.is_some())
}

/// `None` where no point has a GIL.
pub fn wording<'a>(specs: impl IntoIterator<Item = &'a Spec>, measured: bool) -> Option<String> {
    let (locked, free): (Vec<_>, Vec<_>) = specs.into_iter().partition(|spec| has_lock(spec));
    let real = if measured { "CPython's" } else { "a model of CPython's" };
    let whose = match locked.iter().filter(|spec| spec.python().is_some()).count() {
        _ if locked.is_empty() => return None,
        0 => "emulated".into(),
        in_python if in_python == locked.len() => real.into(),
        _ => format!("{real} in Python, else emulated"),
    };
    Some(format!("GIL: {whose}{}", if free.is_empty() { "" } else { ", where used" }))
}
