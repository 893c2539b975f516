//! Likely slips, and files of the user's that stand where a command would write.

use std::fs;

use crate::experiments::with_file;
use crate::invented::{call, saved, spin};

#[test]
fn a_limit_without_its_unit_is_named() {
    for key in ["limit = 500", "limit = [1, 250]", "limit = 1, resize_limit = 500"] {
        with_file("predict", &format!("cgroup = {{ cpus = 2, {key} }}\nworkload.kind = 'spin'"), &[])
            .says(2, &["0m\"?"]);
    }
    with_file("predict", "cgroup = { cpus = [2, 96], limit = 64 }\nworkload.kind = 'spin'", &["--dry-run"])
        .says(0, &[]);
}

#[test]
fn a_program_or_an_endless_stream_is_no_experiment() {
    for program in ["/bin/sh", "sleep"] {
        call("run", ["--set", "limit=500m", program], &[]).says(2, &["put `--` before it"]);
    }
    call("predict", ["/dev/zero"], &[]).says(2, &["1 MiB"]);
}

#[test]
fn only_what_throttlelab_wrote_is_overwritten() {
    let (first, second) = (saved(&spin(1000.0)), saved(&spin(500.0)));
    for (command, file) in [("report", "summary.csv"), ("export", "summary.md")] {
        let paper = tempfile::tempdir().unwrap();
        let (file, options) = (paper.path().join(file), ["--out", paper.path().to_str().unwrap()]);
        call(command, [first.path()], &options).says(0, &[]);
        call(command, [second.path()], &options).says(0, &[]);
        fs::write(&file, "mine").unwrap();
        call(command, [first.path()], &options).says(2, &["not as throttlelab wrote it"]);
        assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
    }
}

#[test]
fn input_that_a_program_would_not_get_is_no_surprise() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, b"data").unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_throttlelab"));
    let output = command.args(["run", "--dry-run", "--", "cat"]).stdin(reader).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("none of what is piped in"), "{output:?}");
    call("run", ["--dry-run", "--set", "stdin=absent", "--"], &["cat"]).says(2, &["no file \"absent\""]);
    call("size", ["peak.jsonl"], &["--p99", "20ms"]).says(2, &["with --recording"]);
}
