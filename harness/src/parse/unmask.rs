//! For `--resume` and `--repeat`: taking a stored experiment's secrets again, from `--set`, its file or the environment.

use std::path::Path;

use super::secrets::{MASK, Numbering};
use super::{Against, BaseSide, Draft, Entry, Experiment, Key, Point, Settings, Value, keys_of};
use crate::exit::BadInput;
use crate::terminal::note;

/// Each real value that the entries give a key, after its masked form.
fn candidates<'a>(key: &Key, entries: impl Iterator<Item = &'a Entry>) -> Vec<(Value, Value)> {
    let values = entries.filter(|entry| entry.key.name == key.name).flat_map(|entry| &entry.values);
    let mut numbering = Numbering::default();
    values
        .filter_map(|(value, _)| value.as_ref())
        .map(|value| (numbering.mask(key, value).0, value.clone()))
        .collect()
}

/// Fills masked variables in from the environment, or names those that it lacks.
fn from_environment(masked: &Value) -> Result<Value, String> {
    let Value::Variables(variables) = masked else { return Err(masked.to_string()) };
    let (mut filled, mut missing) = (variables.clone(), Vec::new());
    for (name, value) in filled.iter_mut().filter(|(_, value)| value.starts_with(MASK)) {
        match std::env::var(name) {
            Ok(found) if value == MASK => *value = found,
            _ => missing.push(name.clone()),
        }
    }
    if missing.is_empty() { Ok(Value::Variables(filled)) } else { Err(missing.join(", ")) }
}

/// `was_overridden` says whether the first run took a key from its command line, and not from the file.
pub fn unmask_all(
    experiments: &mut [Experiment],
    overrides: &[Entry],
    against: &Against,
    was_overridden: impl Fn(&Key) -> bool,
) -> Result<(), BadInput> {
    let mut real: Vec<Vec<Settings>> = Vec::new();
    for experiment in &*experiments {
        real.push(match &experiment.base {
            Some(base) => experiment.real_settings_of_base(base, &real[base.of], against)?,
            None => experiment.real_settings(overrides, &was_overridden)?,
        });
    }
    experiments.iter_mut().zip(real).for_each(|(experiment, real)| experiment.go_by(real));
    Ok(())
}

impl Experiment {
    fn real_settings(
        &self,
        overrides: &[Entry],
        was_overridden: impl Fn(&Key) -> bool,
    ) -> Result<Vec<Settings>, BadInput> {
        let mut real: Vec<_> = self.points.iter().map(|point| point.settings.clone()).collect();
        for key in self.keys().filter(|key| key.may_hold_secrets()) {
            if !real.iter().any(|settings| settings.of(key).is_some_and(Value::is_masked)) {
                continue;
            }
            let mut known = candidates(key, overrides.iter());
            if !was_overridden(key)
                && let Some(file) = self.file.as_deref().filter(|file| Path::new(file).is_file())
            {
                let draft = Draft::load(file)?;
                // A case without the key takes the file's own.
                let no_case = [Vec::new()];
                let cases = if draft.cases.is_empty() { &no_case } else { &draft.cases[..] };
                let has_key = |case: &Vec<Entry>| case.iter().any(|entry| entry.key.name == key.name);
                known.extend(candidates(
                    key,
                    cases.iter().flat_map(|case| if has_key(case) { case } else { &draft.entries }),
                ));
            }
            for settings in &mut real {
                let Some(masked) = settings.of(key).filter(|value| value.is_masked()) else { continue };
                if !known.iter().any(|(form, _)| form == masked) {
                    let value = from_environment(masked).map_err(|missing| {
                        let cause = format_args!(
                            "`{0}` had secrets, which are not stored: {missing}. Give them again with --set {0}=..., \
                             after `--`, in the experiment's file, or as variables of the environment",
                            key.name
                        );
                        BadInput::at(&self.name, cause)
                    })?;
                    note(format_args!("Taking the masked values of {masked} from the environment."));
                    known.push((masked.clone(), value));
                }
                let found = known.iter().find(|(form, _)| form == masked).map(|(_, value)| value.clone());
                settings.0.extend(found.map(|value| (key.name.to_owned(), value)));
            }
        }
        Ok(real)
    }

    /// Once masked, the two sides' values look alike. So what `--against` set comes from it alone.
    fn real_settings_of_base(
        &self,
        base: &BaseSide,
        new: &[Settings],
        against: &Against,
    ) -> Result<Vec<Settings>, BadInput> {
        let mut real: Vec<_> = self.points.iter().map(|point| point.settings.clone()).collect();
        for key in self.keys().filter(|key| key.may_hold_secrets()) {
            let (is_own, given) =
                (base.keys.iter().any(|name| name == key.name), candidates(key, against.entries.iter()));
            for (settings, new) in real.iter_mut().zip(new) {
                let Some(masked) = settings.of(key).filter(|value| value.is_masked()) else { continue };
                let value = match (masked, new.of(key)) {
                    _ if is_own => {
                        given.iter().find(|(form, _)| form == masked).map(|(_, value)| value.clone())
                    }
                    // The program may be another, with the same arguments.
                    (Value::Words(own), Some(Value::Words(words))) => {
                        Some(Value::Words(own.iter().take(1).chain(words.iter().skip(1)).cloned().collect()))
                    }
                    (_, value) => value.cloned(),
                };
                let missing = || {
                    let cause = format_args!(
                        "`{0}` had secrets, which are not stored: {masked}. Give them again with --against {0}=...",
                        key.name
                    );
                    BadInput::at(&self.name, cause)
                };
                settings.set(key.name, value.ok_or_else(missing)?);
            }
        }
        Ok(real)
    }

    /// The points go by these settings, and keep their masked ones to be written out.
    fn go_by(&mut self, real: Vec<Settings>) {
        let keys = keys_of([&*self]);
        for (point, settings) in self.points.iter_mut().zip(real) {
            let masked = std::mem::take(&mut point.settings);
            let secrets = keys
                .iter()
                .filter_map(|key| Some(Numbering::default().mask(key, settings.of(key)?).1))
                .flatten()
                .collect();
            *point = Point {
                settings: masked,
                secrets,
                predicted_only: point.predicted_only.take(),
                ..Point::of(settings)
            };
        }
    }
}
