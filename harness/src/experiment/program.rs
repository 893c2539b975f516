//! The keys of `kind = "command"`.

use std::collections::BTreeMap;
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use throttlelab_workloads::time::Nanos;

use super::setup::Fault;
use super::{Settings, Value};

/// A user's own program, with its placeholders filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub load: Option<Vec<String>>,
    pub throughput_pattern: Option<String>,
    pub p99_pattern: Option<String>,
    pub timeout: Nanos,
}

impl Program {
    pub(super) fn check_installed(&self) -> Result<(), Fault> {
        let path =
            self.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let runnable = |file: &Path| file.is_file() && access(file, AccessFlags::X_OK).is_ok();
        let found = |name: &str| match name.contains('/') {
            true => runnable(Path::new(name)),
            false => std::env::split_paths(&path).any(|folder| runnable(&folder.join(name))),
        };
        let programs = [("command", Some(&self.command)), ("load", self.load.as_ref())];
        match programs
            .into_iter()
            .find_map(|(key, words)| Some((key, words?.first().filter(|name| !found(name))?)))
        {
            Some((key, name)) => Err(Fault::of(key, format!("there is no program {name:?} to run"))),
            None => Ok(()),
        }
    }
}

pub(super) fn of(settings: &Settings) -> Result<Program, Fault> {
    let mut known: Vec<(String, String)> = Vec::new();
    for (key, value) in super::KEYS.iter().filter_map(|key| Some((key, settings.get(key.name)?))) {
        if matches!(value, Value::Number(_) | Value::Flag(_) | Value::Text(_)) {
            known.push((format!("{{{}}}", key.name), key.spell(value)));
            known.push((format!("{{{}}}", key.column()), value.to_string()));
        }
    }
    let fill =
        |word: &String| known.iter().fold(word.clone(), |word, (name, value)| word.replace(name, value));
    let words = |key| match settings.get(key) {
        Some(Value::Words(words)) => Some(words.iter().map(fill).collect()),
        _ => None,
    };
    let needed = "name the program, as in command = [\"sleep\", \"1\"], or put it after `--`";
    Ok(Program {
        command: words("command").ok_or_else(|| Fault::of("command", needed).or_at("kind"))?,
        env: match settings.get("env") {
            Some(Value::Variables(env)) => {
                env.iter().map(|(name, value)| (name.clone(), fill(value))).collect()
            }
            _ => BTreeMap::new(),
        },
        load: words("load"),
        throughput_pattern: settings.text("throughput_pattern").map(String::from),
        p99_pattern: settings.text("p99_pattern").map(String::from),
        timeout: settings.time("timeout"),
    })
}
