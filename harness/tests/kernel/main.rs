//! The program on real cgroups. Where the host has none to give, tests are skipped; under `CI=true` they fail.

mod conformance;
mod endings;
mod inspect;
mod limits;
mod options;
mod pairs;
mod pods;
mod programs;
mod recordings;
mod repeat;
mod running;
mod servers;
mod surroundings;
mod terminal;
mod workloads;

use throttlelab_cgroup::Site;

fn require<T>(need: Result<T, impl std::fmt::Display>) -> Option<T> {
    match need {
        Ok(found) => Some(found),
        Err(lack) if std::env::var("CI").is_ok_and(|value| value == "true") => panic!("{lack}"),
        Err(lack) => {
            // Not `eprintln!`, whose text the test runner hides when a test passes.
            throttlelab::terminal::note(format_args!("skipped: {lack}"));
            None
        }
    }
}

/// Waits until no other test or run uses the host.
fn site() -> Option<Site> {
    require(throttlelab::measure::site::try_open(None))
}
