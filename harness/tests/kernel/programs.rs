//! Users' own programs.

use throttlelab::spec::Metric;
use throttlelab::store::Status;

use crate::running::{Bench, Finished, within};

const COMMAND: &str = "workload.kind = 'command'\n";

#[test]
fn keys_are_filled_in_and_no_shell_sees_the_arguments() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure(
        r#"[workload]
           kind = "command"
           threads = [3, 5]
           command = ["sh", "-c", "[ \"$1\" = '$(id) {x}' ] && echo rate 1 && echo rate $N$2 p99 1.5s", "sh", "$(id) {x}", "{threads}"]
           env = { N = "{threads}" }
           throughput_pattern = 'rate (\d+)'
           p99_pattern = 'p99 (\S+)'"#,
    );
    assert_eq!(
        [at(0, Metric::Throughput), at(1, Metric::Throughput), at(0, Metric::LatencyP99)],
        [33.0, 55.0, 1500.0]
    );
}

#[test]
fn the_server_is_throttled_and_its_load_is_not() {
    let Some(bench) = Bench::new() else { return };
    let at = bench.measure(
        "cgroup.limit = '100m'
         workload = { kind = 'command', command = ['sh', '-c', 'while :; do :; done'], load = ['sleep', '1'] }
         measure = { warmup = '100ms', repetitions = 1 }",
    );
    within(at(0, Metric::CpuCores), 0.07, 0.15);
    within(at(0, Metric::Throughput), 0.5, 1.0);
}

#[test]
fn a_program_that_fails_hangs_or_says_nothing_gives_no_number() {
    let Some(bench) = Bench::new() else { return };
    for (script, setting, cause) in [
        ("echo kept; exit 7", "timeout=60s", "exit status: 7"),
        ("echo kept; sleep 600 & wait", "timeout=1s", "still running"),
        ("echo kept; sleep 600 &", "timeout=60s", "left processes running"),
        ("echo kept", r"throughput_pattern=rate (\d+)", "does not match"),
        ("echo kept; echo rate 1,234", r"throughput_pattern=rate (\S+)", "not a plain number"),
    ] {
        let finished = bench.run(COMMAND, &["--no-report", "--set", setting, "--", "sh", "-c", script]);
        let trial = &finished.ended(3, &[cause]).trials[0];
        assert!(trial.status == Status::Failed && trial.metrics.is_empty());
        assert!(
            std::fs::read_to_string(finished.out.join("output/test-0-0.log")).unwrap().starts_with("kept")
        );
    }
}

#[test]
fn every_trial_reads_a_redirected_file_from_its_start() {
    let Some(bench) = Bench::new() else { return };
    let input = bench.dir.path().join("input");
    std::fs::write(&input, "rate 42").unwrap();
    let options =
        ["--no-report", "--set", "repetitions=2", "--set", r"throughput_pattern=rate (\d+)", "--", "cat"];
    let (mut command, out) = bench.command(COMMAND, &options);
    let output = command.stdin(std::fs::File::open(&input).unwrap()).output().unwrap();
    let run = Finished::of(output, out).ended(0, &[]);
    let rates =
        run.trials.iter().filter(|trial| trial.counts()).map(|trial| trial.metrics[&Metric::Throughput]);
    assert_eq!(Vec::from_iter(rates), [42.0, 42.0]);
}
