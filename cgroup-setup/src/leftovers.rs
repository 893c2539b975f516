//! Undoing a run. All that must be undone is written in the names of its groups, so the run
//! itself, its guardian and any later run do it with the same code and no other record.

use std::path::{Path, PathBuf};
use std::process;

use crate::layout::{Layout, Node};
use crate::lock::Locks;
use crate::{Result, delegation, file, members};

/// What one of this program's groups is for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Holds measured processes.
    Numbered(u64),
    /// Records the controllers that the run enabled in the parent, and may hold the supervisor.
    Enabled(Vec<&'static str>),
}

impl Role {
    pub(crate) fn name(&self) -> String {
        let role = match self {
            Self::Numbered(number) => format!("group{number}"),
            Self::Enabled(controllers) => format!("enabled-{}", controllers.join("-")),
        };
        format!("throttlelab-run{}-{role}", process::id())
    }

    /// `None` for any other group, such as a user's `throttlelab` or `throttlelab-ci`.
    fn of(group: &Path) -> Option<Self> {
        let (pid, role) = group.file_name()?.to_str()?.strip_prefix("throttlelab-run")?.split_once('-')?;
        pid.parse::<u32>().ok()?;
        match role.strip_prefix("enabled-") {
            Some(names) => names
                .split('-')
                .map(|name| delegation::CONTROLLERS.into_iter().find(|&known| known == name))
                .collect::<Option<_>>()
                .map(Self::Enabled),
            None => role.strip_prefix("group")?.parse().ok().map(Self::Numbered),
        }
    }
}

/// Removes the groups of dead runs, wherever this user may, and returns their paths.
/// Fails with [`crate::Error::Busy`] during a run, which did the same when it started.
pub fn clean() -> Result<Vec<PathBuf>> {
    let locks = Locks::host_wide()?;
    sweep_dead_runs(&Layout::own()?, &locks)
}

pub(crate) fn sweep_dead_runs(layout: &Layout, held: &Locks) -> Result<Vec<PathBuf>> {
    let mut removed = Vec::new();
    for node in layout.nodes() {
        let groups = file::subtree(&node.mount)?;
        let mut parents: Vec<&Path> = groups
            .iter()
            .filter(|group| Role::of(group).is_some())
            .filter_map(|group| group.parent())
            .collect();
        parents.sort_unstable();
        parents.dedup();
        for parent in parents {
            if !parent.starts_with(&node.mount) || file::check_writable(parent).is_err() {
                continue;
            }
            // A run in a container cannot see this host's lock, but it does lock its parent.
            let mut guard = Locks::default();
            if held.holds(parent) || guard.take(parent).is_ok() {
                removed.extend(sweep(&node.at(parent.to_owned()))?);
            }
        }
    }
    Ok(removed)
}

/// Removes this program's groups from `parent`, whose lock the caller holds, and restores it.
pub(crate) fn sweep(parent: &Node) -> Result<Vec<PathBuf>> {
    let mut ours: Vec<_> = file::children(&parent.path)?
        .into_iter()
        .filter_map(|group| Some((Role::of(&group)?, group)))
        .collect();
    // Controllers go last: disabling them would free the measured processes.
    ours.sort_by_key(|(role, _)| matches!(role, Role::Enabled(_)));
    for (role, group) in &ours {
        match role {
            Role::Numbered(_) => members::destroy(&parent.at(group.clone()))?,
            Role::Enabled(controllers) => delegation::restore(&parent.path, group, controllers)?,
        }
    }
    Ok(ours.into_iter().map(|(_, group)| group).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_names_are_recognised() {
        for role in [Role::Numbered(7), Role::Enabled(vec!["cpu"]), Role::Enabled(vec!["cpu", "cpuset"])] {
            assert_eq!(Role::of(Path::new(&role.name())), Some(role));
        }
    }

    #[test]
    fn similar_names_are_not_ours() {
        for name in [
            "throttlelab",
            "throttlelab-ci",
            "throttlelab-1-2",
            "throttlelab-runner-group1",
            "throttlelab-run1-group1.scope",
            "throttlelab-run1-enabled-memory",
        ] {
            assert_eq!(Role::of(Path::new(name)), None, "{name}");
        }
    }
}
