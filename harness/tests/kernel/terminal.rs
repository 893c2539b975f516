//! The commands that need a kernel, in a terminal of 80 columns.

#[path = "../cli/terminal/screen.rs"]
mod screen;

use screen::shown;

use crate::running::Bench;

#[test]
fn measuring_commands_fit_and_a_run_ends_with_its_findings() {
    let Some(bench) = Bench::new() else { return };
    let Some(_) = crate::require(nix::pty::openpty(None, None)) else { return };
    let dir = &bench.dir;
    std::os::unix::fs::symlink(bench.calibration, dir.path().join("earlier")).unwrap();
    let experiment = "cgroup.limit = ['250m', '500m']\nworkload = { kind = 'spin', gil = true }\n\
        measure = { duration = '200ms', repetitions = 2 }\n\
        [[expect]]\nclaim = 'A claim that takes a good many more words than one line of a terminal has room for'\nat_least = 1";
    std::fs::write(dir.path().join("a.toml"), experiment).unwrap();
    let run = shown("run a.toml --calibration earlier --out run", dir.path());
    for phrase in ["GIL: emulated.", "a: Throughput was between", "1 claim:", "The report is run/report.html"]
    {
        assert!(run.contains(phrase), "{phrase} in {run}");
    }
    assert!(
        shown("run --repeat run --calibration earlier --no-report --out again", dir.path()).contains("like")
    );
    let gate = shown("run a.toml --against threads=2 --budget 1s --out gate", dir.path());
    for phrase in ["GIL: emulated.", "threads: 2 → ", "The report is gate/report.html"] {
        assert!(gate.contains(phrase), "{phrase} in {gate}");
    }
    for line in ["doctor", "clean", "inspect --duration 200ms", "record --duration 1s --out a.jsonl"] {
        shown(line, dir.path());
    }
}
