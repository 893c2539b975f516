//! Experiments that a command implies: a program after `--`, and the service that `size` is asked about.

use std::path::Path;

use super::entry::usual_spelling;
use super::origin::Origin;
use super::typed::SIZED;
use super::{Draft, Entry, Experiment, Key, Point, Value, Variables, quantity};
use crate::exit::BadInput;

fn fixed(name: &str, value: Value, origin: &str) -> Entry {
    let key = Key::named(name).expect("the program names only keys that exist");
    Entry { key, values: vec![(Some(value), Origin::Argument(origin.into()))] }
}

fn of_kind(name: &str, kind: &str) -> Draft {
    let entries = vec![fixed("kind", Value::Text(kind.into()), name)];
    Draft { name: name.into(), title: name.into(), entries, ..Draft::default() }
}

/// An experiment named after the program, and the override that runs it.
pub fn program(words: &[String]) -> (Draft, Entry) {
    let name = Path::new(&words[0]).file_name().map_or("command".into(), |name| name.to_string_lossy());
    (of_kind(&name, "command"), fixed("command", Value::Words(words.into()), &format!("-- {}", words[0])))
}

/// The override for `-- PROGRAM < FILE`.
pub fn stdin(path: &Path) -> Entry {
    fixed("stdin", Value::Text(path.to_string_lossy().into()), &format!("< {}", path.display()))
}

/// What `size` was told, without the keys that it chooses.
pub struct SizingInput {
    pub draft: Draft,
    pub overrides: Vec<Entry>,
    /// Values given for the keys that it chooses.
    pinned: Vec<Entry>,
}

impl SizingInput {
    pub fn read(
        experiment: Option<&str>,
        recording: Option<&str>,
        set: &[String],
        cpus: Option<&str>,
    ) -> Result<Self, BadInput> {
        let mut draft = match (experiment, recording) {
            (Some(path), _) if path.ends_with(".jsonl") => {
                return Err(BadInput::at(path, "that is no experiment; name a recording with --recording"));
            }
            (Some(experiment), _) => Draft::load(experiment)?,
            (None, Some(recording)) => {
                let mut draft = of_kind("recording", "recorded");
                draft.entries.push(fixed("recording", Value::Text(recording.into()), "--recording"));
                draft
            }
            (None, None) => {
                let mut draft = of_kind("service", "pool");
                draft.entries.push(fixed("arrivals", Value::Text("poisson".into()), "size"));
                draft
            }
        };
        let variables = Variables::offered(std::slice::from_ref(&draft), set);
        let set = set.iter().cloned().chain(cpus.map(|cpus| format!("cpus={cpus}")));
        let entries =
            set.map(|argument| Entry::from_argument(&argument, &variables)).collect::<Result<Vec<_>, _>>()?;
        let sets = |entries: &[Entry], name: &str| entries.iter().any(|entry| entry.key.name == name);
        if experiment.or(recording).is_none() && entries.iter().all(|entry| entry.key.table != "workload") {
            return Err(BadInput(
                "`size` needs to know the service. Give it a recording (--recording FILE, from `throttlelab record`), \
                 a server's experiment file, or a description such as --set rate=200 --set compute=2ms"
                    .into(),
            ));
        }
        if !sets(&draft.entries, "pod_limit") && !draft.cases.iter().any(|case| sets(case, "pod_limit")) {
            draft.entries.push(fixed("pod_limit", Value::Text("same".into()), "size"));
        }
        // A program's own workers are whatever its file says.
        let chosen = if sets(&draft.entries, "command") { &SIZED[..2] } else { &SIZED[..] };
        let (pinned, overrides) = entries.into_iter().partition(|entry| chosen.contains(&entry.key.name));
        for entries in draft.cases.iter_mut().chain([&mut draft.entries]) {
            entries.retain(|entry| !chosen.contains(&entry.key.name));
        }
        let draft = Draft { expectations: Vec::new(), published: Vec::new(), timeline: None, ..draft };
        Ok(Self { draft, overrides, pinned })
    }

    pub fn is_program(&self) -> bool {
        self.draft.entries.iter().chain(&self.overrides).any(|entry| entry.key.name == "url")
    }

    pub fn sets_duration(&self) -> bool {
        self.draft.entries.iter().chain(&self.overrides).any(|entry| entry.key.name == "duration")
    }

    /// The one service that the experiment describes. Of several node sizes it takes the widest.
    pub fn service(experiment: &Experiment, verifying: bool) -> Result<Point, BadInput> {
        let refused = |cause: &str| BadInput::at(&experiment.name, cause);
        if verifying && experiment.points.iter().any(|point| point.spec.recording().is_some()) {
            return Err(refused("a recording cannot be run, so --verify needs the server's experiment file"));
        }
        let points = experiment.points.iter().filter(|point| point.predicted_only.is_none());
        let widest = points.max_by_key(|point| point.spec.limits.cpus.count());
        let widest =
            widest.ok_or_else(|| refused("--verify needs a node that fits this host; lower --cpus"))?;
        let differs =
            |key| experiment.points.iter().any(|point| point.settings.of(key) != widest.settings.of(key));
        if let Some(key) = experiment.keys().find(|key| !["case", "cpus"].contains(&key.name) && differs(key))
        {
            return Err(refused(&format!(
                "`{0}` has several values; choose one with --set {0}=VALUE",
                key.name
            )));
        }
        if widest.spec.open_load().is_none() && widest.spec.recording().is_none() {
            return Err(refused(
                "`size` needs a pool, or a command with a `url`, with fixed or poisson `arrivals` and a `rate`",
            ));
        }
        if widest.spec.limits.change.is_some() || widest.spec.python().is_some() && !verifying {
            return Err(refused("`size` takes no `resize_limit`, and `python` only with --verify"));
        }
        Ok(widest.clone())
    }

    /// The values given for processes, threads and fan_out.
    pub fn counts(&self, service: &Point) -> Result<[Option<Vec<usize>>; 3], BadInput> {
        let [limit, burst, counted @ ..] =
            SIZED.map(|name| self.pinned.iter().rfind(|entry| entry.key.name == name));
        if let Some(entry) = limit.or(burst) {
            return Err(entry.place().refuse("`size` chooses it; for a burst, pass --allow-burst"));
        }
        if let Some(entry) = self.pinned.iter().find(|entry| !(entry.key.scope.holds)(&service.settings)) {
            return Err(entry.without_effect());
        }
        let cpus = service.spec.limits.cpus.count() as f64;
        let count = |value: &Value| Some(quantity::count_on(value, cpus)?.max(1.0) as usize);
        Ok(counted.map(|entry| {
            Some(entry?.values.iter().filter_map(|(value, _)| count(value.as_ref()?)).collect())
        }))
    }
}

/// Whether this command line of an earlier run gave the key a value.
pub fn overrides(words: &[String], key: &Key) -> bool {
    let own = words.iter().take_while(|word| *word != "--");
    let sets = |(before, word): (&String, &String)| {
        let argument = if before == "--set" { Some(word.as_str()) } else { word.strip_prefix("--set=") };
        argument
            .and_then(|text| text.split_once('='))
            .is_some_and(|(name, _)| usual_spelling(name) == key.name)
    };
    own.clone().zip(own.clone().skip(1)).any(sets) || key.name == "command" && own.count() < words.len()
}
