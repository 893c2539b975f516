//! Users' servers, under the built-in load and an outside one. The server is in CPython.

use std::net::TcpListener;
use std::process::Command;

use throttlelab::spec::Metric;
use throttlelab::store::Status;

use crate::running::{Bench, Finished, PROGRAM, within};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernel/moody_server.py");
const LOAD: &str = "url = 'http://127.0.0.1:{port}/'\narrivals = 'fixed'\nrate = 50";
const QUICK: [&str; 2] = ["--no-report", "--no-recording"];

fn bench() -> Option<Bench> {
    crate::require(Command::new("python3").arg("-V").output().map_err(|_| "python3 is needed"))?;
    Bench::new()
}

fn server(behaviour: &str, keys: &str) -> String {
    format!(
        "measure = {{ warmup = '200ms', duration = '1s', repetitions = 1 }}
         [workload]\nkind = 'command'\ncommand = ['python3', '{SCRIPT}', '{{port}}', '{behaviour}']\n{keys}"
    )
}

#[test]
fn a_server_is_waited_for_recorded_and_then_throttled_as_predicted() {
    let Some(bench) = bench() else { return };
    let keys = format!("{LOAD}\n[cgroup]\nlimit = ['50m', 'max']");
    let run = bench.run(&server("late", &keys), &["--no-report"]).ended(0, &[]);
    let points = &run.summary()[0];
    let both = |point: usize, metric| {
        let figures = points[point].figures(metric);
        [figures.measured.unwrap().mean, figures.predicted.unwrap()]
    };
    both(1, Metric::Throughput).into_iter().for_each(|rate| within(rate, 45.0, 55.0));
    // A request takes 2 ms and more, so 50m serves under 25 a second, and a CPU may owe a tick.
    both(0, Metric::Throughput).into_iter().for_each(|rate| within(rate, 5.0, 30.0));
    both(0, Metric::ThrottledPeriods).into_iter().for_each(|share| within(share, 0.8, 1.0));
    let p99 = points[0].figures(Metric::LatencyP99);
    assert!(p99.measured_is_bound && p99.predicted_is_bound, "{p99:?}");
    assert_eq!(points[0].figures(Metric::Errors).measured.unwrap().mean, 0.0);
    assert_eq!(std::fs::read_dir(run.dir.join("recordings")).unwrap().count(), 1);
}

#[test]
fn errors_and_lost_requests_are_no_throughput() {
    let Some(bench) = bench() else { return };
    for (behaviour, share, cause) in
        [("flaky", 0.25, "status 503"), ("hangs", 0.1, "no answer"), ("drops", 0.25, "connection closed")]
    {
        let keys = format!("{LOAD}\nmethod = 'POST'");
        let point = &bench.run(&server(behaviour, &keys), &QUICK).ended(0, &[cause]).summary()[0][0];
        let measured = |metric| point.figures(metric).measured.unwrap().mean;
        within(measured(Metric::Errors), share - 0.04, share + 0.04);
        within(measured(Metric::Throughput) / (1.0 - share), 44.0, 56.0);
    }
}

#[test]
fn a_server_that_fails_dies_or_is_not_what_answers_gives_no_number() {
    let Some(bench) = bench() else { return };
    let stale = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = stale.local_addr().unwrap().port().to_string();
    for (experiment, cause) in [
        (server("503", LOAD), "answers only with status 503"),
        (server("turns", LOAD), "100.0% of the requests failed; the first: status 503"),
        (server("dies", LOAD), "out of luck"),
        (server("good", LOAD).replace("{port}", &port), "is taken"),
        (server("good", LOAD).replace("moody_server.py", "absent.py"), "No such file"),
    ] {
        let trial = &bench.run(&experiment, &QUICK).ended(3, &[cause]).trials[0];
        assert!(trial.status == Status::Failed && trial.metrics.is_empty());
    }
}

#[test]
fn a_server_gets_the_request_and_no_file_gets_its_secrets() {
    let Some(bench) = bench() else { return };
    let keys = "url = 'http://127.0.0.1:{port}/a?n={n}&q=MARK-1&who={who}'\nmethod = 'post'\nbody = 'MARK-2'
        headers = { X-Who = 'MARK-3' }\n[vars]\nn = 7\nwho = 'MARK-4'";
    let finished = bench.run(&server("turns", keys), &["--json"]);
    finished.ended(3, &["POST /a?n=7&q=***&who=*** *** ***"]);
    let found = Command::new("grep").args(["-r", "MARK"]).arg(&finished.out).output().unwrap();
    assert!(found.stdout.is_empty() && !finished.said.contains("MARK"), "{found:?}");
}

#[test]
fn a_server_is_warmed_by_an_outside_load_whose_errors_fail_the_trial() {
    let Some(bench) = bench() else { return };
    let log = bench.dir.path().join("log");
    let load = |behaviour: &str, said: &str| {
        let ask =
            "import sys, urllib.request as web; web.build_opener(web.ProxyHandler({})).open(sys.argv[1])";
        let keys = format!(
            "load = ['sh', '-c', 'echo >> {}; python3 -c \"{ask}\" $0; echo {said}', 'http://127.0.0.1:{{port}}/']",
            log.display()
        );
        bench.run(&server(behaviour, &keys), &QUICK)
    };
    let attempts = load("late", "fine").ended(0, &[]).trials.len();
    assert_eq!(std::fs::read_to_string(&log).unwrap().lines().count(), 2 * attempts);
    load("good", "Non-2xx or 3xx responses: 12").ended(3, &["responses: 12"]);

    let stale = TcpListener::bind("127.0.0.1:0").unwrap();
    let idle = format!(
        "workload = {{ kind = 'command', command = ['sleep', '60'], load = ['sh', '-c', 'sleep 0.2', '{}'] }}
         measure = {{ warmup = '100ms', repetitions = 1 }}",
        stale.local_addr().unwrap()
    );
    bench.run(&idle, &QUICK).ended(3, &["was taken before it started"]);
}

#[test]
fn a_server_is_sized_and_verified_itself() {
    let Some(bench) = bench() else { return };
    let (file, out) = (bench.dir.path().join("server.toml"), bench.dir.path().join("out"));
    std::fs::write(&file, server("good", LOAD)).unwrap();
    let size = Command::new(PROGRAM)
        .arg("size")
        .arg(file)
        .args(["--p99", "300ms", "--verify", "--out"])
        .arg(&out)
        .output();
    let finished = Finished::of(size.unwrap(), out);
    // A noisy host may leave it open.
    let run =
        finished.ended(finished.code.filter(|&code| code == 4).unwrap_or(0), &["of the program itself"]);
    within(run.manifest.experiments[0].points[0].spec.limits.cores.unwrap(), 0.1, 0.4);
}
