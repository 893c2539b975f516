//! The program on real cgroups. Where the host has none to give, tests are skipped; under `CI=true` they fail.

mod inspect;

use throttlelab_cgroup::Site;

/// Waits until no other test or run uses the host.
fn site() -> Option<Site> {
    match Site::open_when_free(None) {
        Ok(site) => Some(site),
        Err(error) if std::env::var("CI").is_ok_and(|value| value == "true") => panic!("{error}"),
        Err(error) => {
            eprintln!("skipped: {error}");
            None
        }
    }
}
