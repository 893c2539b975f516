//! `run --repeat DIR`: a stored run's plan, made fit for this host.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::Result;

use super::selection::Selection;
use crate::exit::BadInput;
use crate::parse::{Against, Entry, Point};
use crate::spec::{Host, PORT, Subject};
use crate::store::{Manifest, folder};
use crate::terminal::{command_line, note};

/// What the point's program would start, read or send, with its secrets masked.
fn actions(point: &Point) -> Vec<String> {
    let Subject::Program(program) = Point::of(point.settings.clone()).spec.subject else { return Vec::new() };
    let start = |words: &Vec<String>| {
        let variables = program.env.iter().map(|(name, value)| format!("{name}={value}"));
        format!("start {}", command_line(&variables.chain(words.iter().cloned()).collect::<Vec<_>>()))
    };
    let request =
        program.server.iter().map(|server| format!("send {} {}", server.request.method, server.request.url));
    let input = program.stdin.iter().map(|path| format!("read {path}"));
    [&program.command].into_iter().chain(&program.load).map(start).chain(input).chain(request).collect()
}

/// A control character could redraw the line that the user is asked to read.
fn visible(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.replace(PORT, "{port}").chars().map(shown).collect()
}

/// Anyone may have written the folder, so nothing in it is run unseen.
pub fn confirm(manifest: &Manifest, agreed: bool) -> Result<()> {
    let interpreters =
        manifest.interpreters().into_iter().map(|name| format!("start {}", command_line(&[name])));
    let measured = manifest.points().filter(|point| point.predicted_only.is_none());
    let actions: BTreeSet<String> = measured.flat_map(actions).chain(interpreters).collect();
    if actions.is_empty() {
        return Ok(());
    }
    note(format_args!("In {}, this run will:", visible(manifest.working_folder.as_deref().unwrap_or("."))));
    actions.iter().for_each(|action| note(format_args!("  {}", visible(action))));
    if agreed {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(BadInput::at(
            "--repeat",
            "there is no terminal to ask on; if you trust the folder, add --yes",
        )
        .into());
    }
    note("Go on? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        Ok(())
    } else {
        Err(BadInput::at("--repeat", "nothing was run").into())
    }
}

/// The plan of a new run with the stored one's points, seed and options. It works in the stored run's
/// folder if this host has that, and else in the current one.
pub fn manifest(
    dir: &Path,
    stored: &Manifest,
    selection: &Selection,
    secrets: (Vec<Entry>, Against),
) -> Result<Manifest> {
    let (mut plan, here) = (stored.clone(), std::env::current_dir()?);
    let (dir, fresh) = (here.join(dir), selection.manifest_of(stored.experiments.clone())?);
    if stored.cgroup_version.is_none() {
        return Err(
            BadInput::at(dir.display(), "it holds a prediction, which has no trials to take again").into()
        );
    }
    let working_folder =
        stored.working_folder.clone().filter(|folder| Path::new(folder).is_dir()).or(fresh.working_folder);

    // The experiment's file and its programs may have relative paths.
    working_folder.iter().try_for_each(std::env::set_current_dir)?;
    plan.unmask(&secrets.0, &secrets.1)?;
    let host = Host::read()?;
    plan.experiments.iter_mut().try_for_each(|experiment| experiment.check_for(&host))?;
    std::env::set_current_dir(here)?;

    folder::use_kept_recordings(&mut plan.experiments, &dir);
    Ok(Manifest {
        working_folder,
        first_command: Some(stored.first_command.clone().unwrap_or(plan.command)),
        seed: plan.seed,
        shard: plan.shard,
        precision: plan.precision,
        pairing: plan.pairing,
        no_recording: plan.no_recording,
        experiments: plan.experiments,
        ..fresh
    })
}

pub fn list_differences(stored: &Manifest, new: &Manifest) {
    match stored.host_differences(new) {
        differences if differences.is_empty() => note("This host is like the stored run's."),
        differences => {
            note(format_args!("From the stored run's host to this one:\n  {}", differences.join("\n  ")))
        }
    }
}
