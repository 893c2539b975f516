//! Counters that someone saved or pasted: a terminal's text, cAdvisor's metrics or Docker's JSON.

mod cadvisor;
mod docker;
mod number;
mod origin;
mod series;
mod shell;
mod stated;
mod stretches;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use series::Paste;
pub use stated::{Stated, StatedLimit};

use super::GroupEvidence;
use crate::exit::BadInput;

/// Room for the metrics of a full node.
const LARGEST_MIB: u64 = 64;

/// Whether `inspect`'s arguments name saved counters. A pipe, as from `<(kubectl exec ...)`, does too.
pub fn is_meant(targets: &[PathBuf]) -> bool {
    targets.len() > 1 || targets.iter().any(|target| target == "-" || target.exists() && !target.is_dir())
}

fn read_text(path: &Path) -> io::Result<String> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take((LARGEST_MIB << 20) + 1).read_to_end(&mut bytes)? as u64 > LARGEST_MIB << 20 {
        return Err(io::Error::other(format!(
            "it is over {LARGEST_MIB} MiB; keep only the lines of CPU counters"
        )));
    }
    // Windows PowerShell's `>` writes UTF-16.
    if let Some(wide) = bytes.strip_prefix(b"\xff\xfe") {
        return Ok(String::from_utf16le_lossy(wide));
    }
    Ok(String::from_utf8_lossy_owned(bytes))
}

/// The evidence in these files, for each group that they show; `-` is standard input.
pub fn read(paths: &[PathBuf], stated: &Stated) -> Result<Vec<GroupEvidence>, BadInput> {
    let mut texts = Vec::new();
    for path in paths {
        let text = read_text(path).map_err(|error| BadInput::at(path.display(), error))?;
        texts.push((path.display().to_string(), text));
    }
    parse(&texts, stated)
}

/// The same from texts, each after the name that errors call it by.
pub fn parse(texts: &[(String, String)], stated: &Stated) -> Result<Vec<GroupEvidence>, BadInput> {
    let mut paste = Paste::default();
    for (name, text) in texts {
        let text = text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n");
        let found = if text.contains("\"cpu_stats\"") {
            docker::read(name, &text, &mut paste)?
        } else if cadvisor::is_in(&text) {
            cadvisor::read(name, &text, &mut paste)?
        } else {
            shell::read(name, &text, &mut paste)?
        };
        if !found {
            return Err(BadInput::at(
                name,
                "found no CPU counter, such as nr_periods or usage_usec of cpu.stat",
            ));
        }
    }
    let groups = paste.into_groups();
    if groups.is_empty() {
        return Err(BadInput::at("inspect", "found a limit but no counter; add the group's cpu.stat"));
    }
    groups.iter().map(|series| stretches::evidence(series, stated)).collect()
}
