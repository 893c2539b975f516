//! `[vars]` and a server's keys, as far as no trial is needed.

use crate::experiments::with_file;

const SERVER: &str = r#"
    [[case]]
    name = "wide"
    procs = [4, 8]
    [workload]
    kind = "command"
    command = ["sh", "{procs}", "{port}", "{Mode}"]
    url = "http://127.0.0.1:{port}/"
    [vars]
    procs = 1
    Mode = "fast"
"#;

#[test]
fn a_variable_is_an_axis_that_cases_and_set_can_change() {
    let plan = |options: &[&str]| with_file("run", SERVER, &[&["--dry-run"], options].concat());
    plan(&[]).says(0, &["procs=4", "procs=8", "2 points"]);
    plan(&["--set", "mode=fast,slow", "--set", "procs=2"]).says(0, &["mode=slow", "2 points"]);
    plan(&["--set", "prosc=2"]).says(2, &["did you mean `procs`"]);
    with_file("run", "workload.kind = 'command'", &["--dry-run", "--set", "n=1,2", "--", "echo", "{n}"])
        .says(0, &["n=2"]);
}

#[test]
fn a_variable_can_name_the_input_file() {
    let inputs = |names: &str| {
        let stdin = concat!("stdin=", env!("CARGO_MANIFEST_DIR"), "/src/{input}.rs");
        with_file(
            "run",
            "workload.kind = 'command'",
            &["--dry-run", "--set", stdin, "--set", names, "--", "cat"],
        )
    };
    inputs("input=lib,main").says(0, &["input=main", "2 points"]);
    inputs("input=lib,absent").says(2, &["there is no file", "absent.rs"]);
}

#[test]
fn sizes_files_versions_and_options_are_shown_and_other_values_may_be_secrets() {
    let plan = |set: &str, placeholder: &str| {
        with_file("run", "workload.kind = 'command'", &["--dry-run", "--set", set, "--", "echo", placeholder])
    };
    plan("n=2500000,1048576,0.0001,738291", "{n}").says(0, &["n=2500000", "n=1048576", "n=0.0001", "n=***"]);
    for label in ["data/input_large.csv", "../big2.tar.gz", "v1.2.3", "python3.11", "-O2", "--no-cache"] {
        plan(&format!("n=a,{label}"), "{n}").says(0, &[&format!("n={label}")]);
    }
    for secret in ["hunter2", "-phunter", "xK9fQ2.abc", "eyJhbGc.eyJzdWI.sig", "correct-horse-battery"] {
        plan(&format!("n=a,{secret}"), "{n}").says(0, &["n=***"]);
    }
    plan("pin=100000,200000", "{pin}").says(0, &["pin=***\n", "pin=***2"]);
}

#[test]
fn a_slip_in_a_server_is_refused_with_its_cause() {
    for (from, to, cause) in [
        ("127.0.0.1", "192.0.2.1", "only to the server that is started here"),
        ("http:", "https:", "no TLS"),
        (r#""{port}", "#, "", "the server cannot know it"),
        (r#", "{Mode}""#, "", "{mode} is nowhere"),
        ("Mode =", "limit =", "one of throttlelab's own names"),
        ("[vars]", "load = ['true']\n[vars]", "a command without a url"),
        ("[vars]", "headers = { 'a b' = 'c' }\n[vars]", "HTTP does not allow"),
    ] {
        with_file("run", &SERVER.replace(from, to), &["--dry-run"]).says(2, &[cause]);
    }
}
