//! Printing, tables, and numbers as people read them. Lines are broken only for a terminal.

mod table;
mod wrap;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
pub use table::{Table, table};
pub use wrap::lines;

/// For a terminal that does not say how wide it is.
const USUAL_WIDTH: usize = 80;

/// `None` for a file or a pipe, where programs look for whole lines.
pub fn width(stream: impl AsFd + IsTerminal) -> Option<usize> {
    let columns = terminal_size::terminal_size_of(&stream).map(|(columns, _)| usize::from(columns.0));
    stream.is_terminal().then(|| columns.unwrap_or(USUAL_WIDTH))
}

fn fitted(text: impl Display, stream: impl AsFd + IsTerminal) -> String {
    wrap::text(&text.to_string(), width(stream).unwrap_or(usize::MAX))
}

/// Prints to standard output.
pub fn print(text: impl Display) -> io::Result<()> {
    print_verbatim(fitted(text, io::stdout()))
}

/// For what a program will read. A reader that has gone away, as `head` does, is no error.
pub fn print_verbatim(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print_verbatim(serde_json::to_string_pretty(value)?)
}

/// Prints progress or a warning to standard error; failing to do so must not end a run.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", fitted(text, io::stderr()));
}

/// Three significant digits, or all the whole ones.
pub fn figure(value: f64) -> String {
    if !value.is_finite() {
        return value.to_string();
    }
    if value.abs() < 5e-5 {
        return "0".into();
    }
    let decimals = (2.0 - (value.abs() / 0.9995).log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn with_full_stop(text: &str) -> String {
    let text = text.trim();
    if text.is_empty() || text.ends_with(['.', '?', '!']) { text.into() } else { format!("{text}.") }
}

/// Words as a shell would need them typed.
pub fn command_line(words: &[String]) -> String {
    let plain = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=,:+@%".contains(c))
    };
    let quoted =
        |word: &String| if plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn signed_percent(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}

/// `≥` before a figure that is only a lower bound.
pub fn bound_sign(is_lower_bound: bool) -> &'static str {
    if is_lower_bound { "≥" } else { "" }
}

/// Does work of `total` steps, which counts them itself. From a second on a terminal shows a bar,
/// and anything else gets a line now and then.
pub fn with_progress<T>(what: &str, total: usize, work: impl FnOnce(&AtomicUsize) -> T) -> T {
    let (done, began, (working, finished)) = (&AtomicUsize::new(0), Instant::now(), mpsc::channel::<()>());
    let show = move || {
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is constant");
        let bar = ProgressBar::new(total as u64).with_style(style);
        let pause = Duration::from_secs(if bar.is_hidden() { 5 } else { 1 });
        while finished.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let (done, seconds) = (done.load(Relaxed), began.elapsed().as_secs());
            let message = format!("{what}: {done} of {total} after {seconds} s");
            if bar.is_hidden() {
                note(message);
            } else {
                bar.set_position(done as u64);
                bar.set_message(message);
            }
        }
        bar.finish_and_clear();
    };
    thread::scope(|scope| {
        scope.spawn(show);
        let _working = working;
        work(done)
    })
}

/// Empty where there is no figure.
pub fn bounded(value: Option<f64>, is_lower_bound: bool) -> String {
    value.map_or_default(|value| format!("{}{}", bound_sign(is_lower_bound), figure(value)))
}
