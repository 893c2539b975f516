//! `inspect` on live groups.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use throttlelab_cgroup::Limits;

const PROGRAM: &str = env!("CARGO_BIN_EXE_throttlelab");
const SPIN: &str = "while :; do :; done";

#[derive(Clone, Copy)]
enum Target {
    Pid,
    Path,
    OwnGroup,
    /// Its own group, from a cgroup namespace that begins there, under the host's mounts.
    OwnNamespace,
}

/// Runs the scripts under a limit of 50m, which even a busy host lets them use up.
fn diagnose(scripts: &[&str], target: Target) -> Option<Value> {
    let site = crate::site()?;
    let limits = Limits { quota: Some(Duration::from_millis(5)), ..Limits::unlimited(site.cpus().clone()) };
    let group = site.create(&limits).unwrap();
    let start = |script: &&str| group.spawn(Command::new("sh").args(["-c", script])).unwrap();
    let mut children: Vec<_> = scripts.iter().map(start).collect();
    let mut inspect = Command::new(if matches!(target, Target::OwnNamespace) { "unshare" } else { PROGRAM });
    if matches!(target, Target::OwnNamespace) {
        inspect.args(["-C", PROGRAM]);
    }
    inspect.args(["inspect", "--json", "--duration", "2s"]).stdout(Stdio::piped());
    let output = match target {
        Target::Pid => inspect.arg(children[0].id().to_string()).output(),
        Target::Path => inspect.arg(group.path()).output(),
        Target::OwnGroup | Target::OwnNamespace => group.spawn(&mut inspect).unwrap().wait_with_output(),
    };
    let found: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!((&found["limiting_group"], &found["limit_cores"]), (&json!(group.path()), &json!(0.05)));
    group.remove().unwrap();
    for child in &mut children {
        child.wait().unwrap();
    }
    Some(found)
}

#[test]
fn one_spinner_simply_wants_more() {
    let Some(found) = diagnose(&[SPIN], Target::Pid) else { return };
    assert_eq!(found["cause"], "demand_above_limit", "{found}");
}

#[test]
fn several_spinners_are_too_many_for_part_of_a_core() {
    let Some(found) = diagnose(&[SPIN; 3], Target::Path) else { return };
    assert_eq!(
        (&found["cause"], &found["units"]["processes"]),
        (&json!("sub_core_limit"), &json!(3)),
        "{found}"
    );
}

#[test]
fn inside_the_group_it_does_not_count_itself() {
    let Some(found) = diagnose(&[SPIN], Target::OwnGroup) else { return };
    assert_eq!((&found["matters"], &found["units"]["processes"]), (&json!(true), &json!(1)), "{found}");
}

#[test]
fn the_hosts_mount_is_found_from_another_cgroup_namespace() {
    let works =
        Command::new("unshare").args(["-C", "true"]).output().is_ok_and(|output| output.status.success());
    // The BusyBox of an emulated guest has no such option; scripts/guest-pod has this case for cgroup v2.
    if !works && std::env::var_os("THROTTLELAB_EMULATED").is_some() {
        return;
    }
    let Some(()) = crate::require(works.ok_or("`unshare -C` does not work")) else {
        return;
    };
    let Some(found) = diagnose(&[SPIN], Target::OwnNamespace) else { return };
    assert_eq!(found["matters"], true, "{found}");
}
