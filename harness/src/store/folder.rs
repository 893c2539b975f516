//! Writing and reading a results folder. No file is ever left half written.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{FORMAT_VERSION, Manifest, Run, Timeline, Trial, TrialDetail, trials_csv};
use crate::exit::BadInput;
use crate::parse::{Against, Entry, Experiment, Point, secrets};
use crate::spec::{Detail, Subject};
use crate::store::{Outputs, Slot};

pub const MANIFEST: &str = "manifest.json";
pub const TRIALS: &str = "trials.csv";
pub(super) const DETAILS: &str = "details.jsonl";
pub(super) const PREDICTIONS: &str = "predictions.jsonl";
const OUTPUT: &str = "output";
const RECORDINGS: &str = "recordings";
pub(super) const TIMELINES: &str = "timelines.jsonl";

/// Makes sure that `dir` exists, holds nothing that a run could overwrite, and can be written.
pub fn claim(dir: &Path) -> Result<(), BadInput> {
    let refused =
        |cause: &dyn std::fmt::Display| BadInput::at(format_args!("--out {}", dir.display()), cause);
    let unwritable = |error: io::Error| refused(&format_args!("{error}; name a folder that can be written"));
    fs::create_dir_all(dir).map_err(unwritable)?;
    if fs::read_dir(dir).map_err(unwritable)?.next().is_some() {
        return Err(refused(&"it is not empty; name a new folder, or finish the run in it with --resume"));
    }
    tempfile::tempfile_in(dir).map(drop).map_err(unwritable)
}

/// Claims the given folder, or else a new `results/<time>-<name>`.
pub fn claim_or_name(dir: Option<&Path>, name: &str) -> Result<PathBuf, BadInput> {
    let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    let stem = format!("results/{}-{name}", time.replace([':', '-', 'Z'], "").replace('T', "-"));
    let names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    let dir = dir
        .map_or_else(|| names.map(PathBuf::from).find(|dir| !dir.exists()).unwrap_or_default(), Into::into);
    claim(&dir).map(|()| dir)
}

/// Replaces a file in one step.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    fs::write(&partial, bytes)
        .and_then(|()| fs::rename(&partial, path))
        .inspect_err(|_| drop(fs::remove_file(&partial)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Appends to each file with one write. If one fails, as on a full disk, all are taken back.
fn append(additions: &[(PathBuf, Vec<u8>)]) -> Result<()> {
    let Some(((path, bytes), others)) = additions.split_first() else { return Ok(()) };
    let failure = || format!("cannot write {}", path.display());
    let mut file = File::options().append(true).open(path).with_context(failure)?;
    let length = file.metadata().with_context(failure)?.len();
    let written = file.write_all(bytes).with_context(failure).and_then(|()| append(others));
    written.inspect_err(|_| drop(file.set_len(length)))
}

fn json_lines<'a, T: Serialize + 'a>(items: impl IntoIterator<Item = &'a T>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for item in items {
        serde_json::to_writer(&mut bytes, item)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

fn read_json_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, BadInput> {
    let bytes = fs::read(path).map_err(|error| BadInput::at(path.display(), error))?;
    let items = serde_json::Deserializer::from_slice(&bytes).into_iter();
    items.collect::<Result<_, _>>().map_err(|error| BadInput::at(path.display(), error))
}

/// The end of a program's output as part of a note: the cause of a failure is most often there.
fn last_words(output: &str) -> String {
    const LINES: usize = 4;
    let short =
        |line: &str| line.trim().chars().filter(|letter| !letter.is_control()).take(200).collect::<String>();
    let mut lines: Vec<String> =
        output.lines().rev().map(short).filter(|line| !line.is_empty()).take(LINES).collect();
    lines.reverse();
    if lines.is_empty() { String::new() } else { format!(". Its last lines: {}", lines.join(" | ")) }
}

/// The cause of a failure with the last lines of the output, and all of that output. Neither holds a secret.
pub fn describe_failure(point: &Point, cause: &str, output: &str) -> (String, String) {
    let hidden = [point.secrets.clone(), secrets::inherited()].concat();
    let output = secrets::scrub(output, &hidden);
    (secrets::scrub(cause, &hidden) + &last_words(&output), output)
}

fn recording_name(experiment: &Experiment, point: usize) -> PathBuf {
    Path::new(RECORDINGS).join(format!("{}-{point}.jsonl", experiment.file_stem()))
}

/// Makes the points that name a recording read the copy in `dir`, which is named after the first of them.
pub fn use_kept_recordings(experiments: &mut [Experiment], dir: &Path) {
    let mut copies = HashMap::new();
    for experiment in experiments {
        for point in 0..experiment.points.len() {
            let copy = dir.join(recording_name(experiment, point));
            if let Subject::Recorded(path) = &mut experiment.points[point].spec.subject {
                *path = copies.entry(path.clone()).or_insert(copy).to_string_lossy().into_owned();
            }
        }
    }
}

pub fn read_manifest(dir: &Path) -> Result<Manifest, BadInput> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let path = dir.join(MANIFEST);
    let refused = |cause: &dyn std::fmt::Display| BadInput::at(path.display(), cause);
    let bytes =
        fs::read(&path).map_err(|error| refused(&format_args!("{error}; is this a results folder?")))?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let Versioned { format_version } = serde_json::from_slice(bytes).map_err(|error| refused(&error))?;
    if format_version > FORMAT_VERSION {
        return Err(refused(&format_args!(
            "format_version {format_version} is newer than this program reads ({FORMAT_VERSION}); upgrade throttlelab"
        )));
    }
    let mut manifest: Manifest = serde_json::from_slice(bytes).map_err(|error| refused(&error))?;
    manifest.check().map_err(|cause| refused(&cause))?;
    // Earlier releases stored secrets.
    manifest.mask_secrets();
    Ok(manifest)
}

impl Run {
    pub fn resume_command(&self) -> String {
        format!(
            "throttlelab run --resume {}",
            crate::terminal::command_line(&[self.dir.display().to_string()])
        )
    }

    pub fn open(dir: impl Into<PathBuf>) -> Result<Self, BadInput> {
        let (run, last_line) = Self::read(dir.into())?;
        run.check_no_row_is_lost(last_line)?;
        Ok(run)
    }

    /// Goes back to the run's working folder, and takes its secrets again.
    pub fn resume(dir: PathBuf, overrides: &[Entry], against: &Against) -> Result<Self> {
        let mut run = Self::reopen(dir)?;
        run.check_same_meaning()?;
        run.enter_working_folder()?;
        // Without trials to take, no secret is needed.
        if !run.untaken().is_empty() || run.manifest.precision.is_some() || run.manifest.pairing.is_some() {
            run.manifest.unmask(overrides, against)?;
        }
        Ok(run)
    }

    /// Where its programs are started.
    pub fn enter_working_folder(&mut self) -> Result<()> {
        if let Some(folder) = &self.manifest.working_folder {
            self.dir = std::path::absolute(&self.dir)?;
            std::env::set_current_dir(folder)
                .map_err(|error| BadInput::at(format_args!("the run's working folder {folder}"), error))?;
        }
        Ok(())
    }

    /// Opens a run to add trials to it. A line that a crash left unfinished is dropped, a lost
    /// row is no error, and files that another program saved get their own form back.
    pub fn reopen(dir: impl Into<PathBuf>) -> Result<Self> {
        let dir = dir.into();
        read_manifest(&dir)?;
        for path in [TRIALS, DETAILS, TIMELINES].map(|name| dir.join(name)) {
            let bytes = fs::read(&path).map_err(|error| BadInput::at(path.display(), error))?;
            let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            if whole < bytes.len()
                && str::from_utf8(&bytes[..whole]).is_ok()
                && (whole > 0 || !path.ends_with(TRIALS))
            {
                write_whole(&path, &bytes[..whole])?;
            }
        }
        let (mut run, _) = Self::read(dir)?;
        run.drop_details_without_a_row();
        run.save()?;
        Ok(run)
    }

    fn read(dir: PathBuf) -> Result<(Self, usize), BadInput> {
        let manifest = read_manifest(&dir)?;
        let (mut trials, last_line) = trials_csv::read(&dir.join(TRIALS), &manifest)?;
        for trial in &mut trials {
            trial.note = secrets::scrub(
                &trial.note,
                &manifest.experiments[trial.experiment].points[trial.point].secrets,
            );
        }
        let mut run = Self {
            trials,
            details: read_json_lines(&dir.join(DETAILS))?,
            predictions: read_json_lines(&dir.join(PREDICTIONS))?,
            timelines: read_json_lines(&dir.join(TIMELINES))?,
            manifest,
            dir,
        };
        run.check_places()?;
        run.discard_half_pairs();
        Ok((run, last_line))
    }

    /// Writes all raw data. The manifest goes last, so a folder that has one can be opened.
    pub fn save(&self) -> Result<()> {
        let trials =
            [trials_csv::header(&self.manifest)?, trials_csv::rows(&self.manifest, &self.trials)?].concat();
        write_whole(&self.dir.join(TRIALS), &trials)?;
        write_whole(&self.dir.join(DETAILS), &json_lines(&self.details)?)?;
        write_whole(&self.dir.join(PREDICTIONS), &json_lines(&self.predictions)?)?;
        write_whole(&self.dir.join(TIMELINES), &json_lines(&self.timelines)?)?;
        write_whole(&self.dir.join(MANIFEST), &serde_json::to_vec_pretty(&self.manifest)?)
    }

    /// Stores finished trials, all or none. Their rows go last: that is what marks them as done.
    pub fn add_trials(&mut self, finished: impl IntoIterator<Item = (Trial, Detail)>) -> Result<()> {
        let placed = |(trial, detail): (Trial, Detail)| {
            let Trial { experiment, point, repetition, attempt, .. } = trial;
            (trial, TrialDetail { experiment, point, repetition, attempt, detail })
        };
        let (trials, details): (Vec<_>, Vec<_>) = finished.into_iter().map(placed).unzip();
        append(&[
            (self.dir.join(DETAILS), json_lines(&details)?),
            (self.dir.join(TRIALS), trials_csv::rows(&self.manifest, &trials)?),
        ])?;
        self.details.extend(details);
        self.trials.extend(trials);
        Ok(())
    }

    /// Keeps what a failed program printed, and returns the trial's note. Neither holds a secret.
    pub fn keep_failure(
        &self,
        Slot { experiment, point, repetition }: Slot,
        cause: &str,
        output: &str,
    ) -> Result<String> {
        let experiment = &self.manifest.experiments[experiment];
        let (cause, output) = describe_failure(&experiment.points[point], cause, output);
        if experiment.points[point].spec.program().is_none() {
            return Ok(cause);
        }
        let log = format!("{OUTPUT}/{}-{point}-{repetition}.log", experiment.file_stem());

        Outputs(vec![(log.clone().into(), output.into())]).write(&self.dir)?;
        Ok(format!("{cause}; see {log}"))
    }

    /// Keeps a recording that predictions rest on.
    pub fn keep_recording(&self, experiment: usize, point: usize, bytes: Vec<u8>) -> Result<()> {
        let name = recording_name(&self.manifest.experiments[experiment], point);
        Outputs(vec![(name, bytes)]).write(&self.dir)
    }

    /// The recordings that it keeps, and the output of its failed trials, to which their notes refer.
    pub fn kept_files(&self) -> Result<Outputs, BadInput> {
        let mut kept = Outputs::default();
        for folder in [RECORDINGS, OUTPUT].into_iter().filter(|folder| self.dir.join(folder).is_dir()) {
            let unreadable = |error| BadInput::at(self.dir.join(folder).display(), error);
            for entry in fs::read_dir(self.dir.join(folder)).map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?;
                // A link could lead to any file of the user's.
                if entry.file_type().map_err(unreadable)?.is_file() {
                    kept.add(
                        Path::new(folder).join(entry.file_name()),
                        fs::read(entry.path()).map_err(unreadable)?,
                    );
                }
            }
        }
        Ok(kept)
    }

    pub fn add_timeline(&mut self, timeline: Timeline) -> Result<()> {
        append(&[(self.dir.join(TIMELINES), json_lines([&timeline])?)])?;
        self.timelines.push(timeline);
        Ok(())
    }
}
