//! `--against`: the base of each point, made from that point with another program or other values.

use serde::{Deserialize, Serialize};
use throttlelab_workloads::time::millis;

use super::expand::{Combination, resolve, server_duration, subject};
use super::origin::Origin;
use super::secrets::mask_against;
use super::{Draft, Entry, Experiment, HostFacts, Point, Value, Variables};
use crate::exit::BadInput;

/// A server's defaults are shorter than in other runs, since many short pairs see more than a few long ones.
const SERVER_REQUESTS: f64 = 50.0;
const SERVER_LEAST_S: f64 = 1.0;
const SERVER_WARMUP_MS: f64 = 500.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseSide {
    /// The index of the experiment that is judged against this one.
    pub of: usize,
    /// The keys that `--against` gave a value.
    pub keys: Vec<String>,
}

#[derive(Default)]
pub struct Against {
    /// Takes the place of the command's first word.
    program: Option<(String, Origin)>,
    pub entries: Vec<Entry>,
}

/// Whether it is `KEY=VALUE`, and not a program's name.
pub(super) fn is_setting(argument: &str) -> bool {
    let is_name = |name: &str| name.trim().chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    argument.split_once('=').is_some_and(|(name, _)| is_name(name))
}

impl Against {
    pub fn read(arguments: &[String], variables: &Variables) -> Result<Self, BadInput> {
        let mut against = Self::default();
        for argument in arguments {
            let place = Origin::Argument(format!("--against {}", mask_against(argument)).into());
            if !is_setting(argument) {
                if argument.contains(char::is_whitespace) && !std::path::Path::new(argument).is_file() {
                    return Err(place.refuse(
                        "name the program alone, and it gets the same arguments; for others, write \
                         --against 'command=[\"./old\", \"--flag\"]'",
                    ));
                }
                if against.program.replace((argument.clone(), place.clone())).is_some() {
                    return Err(place.refuse("only one program can be the base"));
                }
                continue;
            }
            let entry = Entry::from_text(argument, place.clone(), variables)?;
            if entry.values.len() > 1 {
                return Err(place.refuse("a base has one value; sweep with --set"));
            } else if matches!(entry.key.table, "measure" | "model" | "case") {
                return Err(place.refuse("it is the same for both sides; use --set"));
            } else if against.entries.iter().any(|other| subject(other) == subject(&entry)) {
                return Err(place.refuse("the key is given twice"));
            }
            against.entries.push(entry);
        }
        match (&against.program, against.entries.iter().any(|entry| entry.key.name == "command")) {
            (Some((_, place)), true) => Err(place.refuse("give a program or `command`, not both")),
            _ => Ok(against),
        }
    }

    /// A stored run keeps its base, so another program would be passed over.
    pub fn check_is_base_of(&self, stored: &[Experiment]) -> Result<(), BadInput> {
        let Some((program, place)) = &self.program else { return Ok(()) };
        let mut bases = stored.iter().filter(|side| side.base.is_some()).flat_map(Experiment::specs);
        if bases.all(|spec| spec.program().is_some_and(|base| base.command[0] == *program)) {
            Ok(())
        } else {
            Err(place.refuse("with --resume or --repeat, the base stays the one that the run began with"))
        }
    }

    /// The point's command with the other program in it.
    fn command(&self, combination: &Combination) -> Result<Option<Entry>, BadInput> {
        let Some((program, place)) = &self.program else { return Ok(None) };
        let given = combination.iter().find(|(entry, _)| entry.key.name == "command");
        match given.map(|&(entry, index)| (entry.key, &entry.values[index].0)) {
            Some((key, Some(Value::Words(words)))) => {
                let words = [std::slice::from_ref(program), &words[1..]].concat();
                Ok(Some(Entry { key, values: vec![(Some(Value::Words(words)), place.clone())] }))
            }
            _ => Err(place
                .refuse("there is no program for it to replace; name yours after `--`, or write KEY=VALUE")),
        }
    }

    /// Each point, and its base.
    fn sides(
        &self,
        draft: &Draft,
        overrides: &[Entry],
        facts: &HostFacts,
    ) -> Result<Vec<[Point; 2]>, BadInput> {
        let mut points = Vec::new();
        draft.expand_and_visit(overrides, facts, &mut |new, combination| {
            if new.spec.recording().is_some() {
                return Err(BadInput::at("--against", "a recording cannot be run"));
            }
            let command = self.command(combination)?;
            let changed = || self.entries.iter().chain(&command);
            let kept = combination
                .iter()
                .copied()
                .filter(|(entry, _)| changed().all(|other| subject(other) != subject(entry)));
            let combination: Combination = changed().map(|entry| (entry, 0)).chain(kept).collect();
            let base = resolve(&combination, facts).map_err(|fault| draft.refusal(&fault, &combination))?;
            let is_given = |name: &str| combination.iter().any(|(entry, _)| entry.key.name == name);
            points.push(with_one_window([new.clone(), base], is_given));
            Ok(())
        })?;
        Ok(points)
    }

    /// Appends the base of each experiment. They must have been expanded from these drafts and overrides.
    pub fn add_bases(
        &self,
        experiments: &mut Vec<Experiment>,
        drafts: &[Draft],
        overrides: &[Entry],
        facts: &HostFacts,
    ) -> Result<(), BadInput> {
        let keys: Vec<String> = self.entries.iter().map(|entry| entry.key.name.into()).collect();
        for (of, draft) in drafts.iter().enumerate() {
            let points;
            (experiments[of].points, points) = self
                .sides(draft, overrides, facts)?
                .into_iter()
                .map(|[new, base]| (new, base))
                .unzip::<_, _, _, Vec<_>>();
            let new = &experiments[of];
            self.check_effect(new, &points)?;
            let mut base = Experiment {
                name: format!("{}-base", new.name),
                title: format!("{} (base)", new.title),
                points,
                base: Some(BaseSide { of, keys: keys.clone() }),
                expectations: Vec::new(),
                published: Vec::new(),
                ..new.clone()
            };
            while experiments.iter().any(|other| other.file_stem() == base.file_stem()) {
                base.name += "-base";
            }
            experiments.push(base);
        }
        Ok(())
    }

    /// A base that is the same by accident would pass every gate.
    fn check_effect(&self, new: &Experiment, base: &[Point]) -> Result<(), BadInput> {
        for entry in &self.entries {
            if !new.keys().any(|key| key.name == entry.key.name) {
                return Err(entry.place().refuse("the other side has no value for it; give that with --set"));
            }
            if base.iter().all(|point| !(entry.key.scope.holds)(&point.settings)) {
                return Err(entry.without_effect());
            }
            entry.check_no_unit_is_forgotten(
                base.iter().map(|point| point.spec.limits.cpus.count()).max().unwrap_or(0),
            )?;
        }
        let axes = self.entries.iter().map(|entry| entry.key.name.into()).collect();
        let points = [&new.points, base].concat();
        Experiment { name: new.name.clone(), axes, points, ..Experiment::default() }.check_placeholders()
    }
}

/// The longer of the two sides' windows holds for both, so that they meet the same arrivals.
fn with_one_window(mut sides: [Point; 2], is_given: impl Fn(&str) -> bool) -> [Point; 2] {
    for side in sides.iter_mut().filter(|side| side.spec.server().is_some()) {
        if !is_given("duration") {
            side.settings.set("duration", server_duration(&side.settings, SERVER_REQUESTS, SERVER_LEAST_S));
        }
        if !is_given("warmup") {
            // The limit holds for its second half, which should span two periods.
            let periods = 4.0 * millis(side.spec.limits.period);
            side.settings.set("warmup", Value::Number(periods.max(SERVER_WARMUP_MS)));
        }
    }
    for key in ["duration", "warmup"] {
        let longest = sides.iter().filter_map(|side| side.settings.number(key)).fold(0.0, f64::max);
        sides.iter_mut().for_each(|side| side.settings.set(key, Value::Number(longest)));
    }
    sides.map(|side| Point { predicted_only: side.predicted_only, ..Point::of(side.settings) })
}
