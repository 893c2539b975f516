//! What a group runs, told from names and mapped libraries. Arguments and environment hold secrets, and are not read.

use std::fs::{self, File};
use std::io::Read;

use serde::Serialize;

/// The type and owner of the ELF note that Go's linker puts near the start of a program.
const GO_NOTE: &[u8] = b"\x04\0\0\0Go\0\0";
const PROGRAM_HEAD: u64 = 16 * 1024;

/// What decides how many threads of a process compute at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Go,
    Jvm,
    Dotnet,
    Node,
    Openblas,
    Mkl,
    Blis,
    Openmp,
    Python,
    Ruby,
}

/// What decides how many processes there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Server {
    Gunicorn,
    Uvicorn,
    Puma,
    PhpFpm,
    Nginx,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Software {
    pub runtime: Option<Runtime>,
    pub server: Option<Server>,
    /// The JVM and .NET start up to one for each CPU that they believe they have.
    pub collector_threads: usize,
}

/// What one process shows. Another user's hides its program and maps, and leaves only the names.
#[derive(Default)]
struct Traits {
    name: String,
    parent_name: String,
    thread_names: Vec<String>,
    maps: String,
    has_go_note: bool,
}

impl Software {
    /// That of the busiest process.
    pub(super) fn of(busiest_first: &[i32]) -> Self {
        busiest_first.first().map_or_default(|&pid| Traits::read(pid).software())
    }
}

impl Traits {
    fn read(pid: i32) -> Self {
        let text = |path: String| fs::read_to_string(path).unwrap_or_default().trim().to_owned();
        let process = procfs::process::Process::new(pid).ok();
        let parent = process.as_ref().and_then(|process| process.stat().ok()).map(|stat| stat.ppid);
        let tasks = process.and_then(|process| process.tasks().ok()).into_iter().flatten().flatten();
        let mut head = Vec::new();
        let read = File::open(format!("/proc/{pid}/exe"))
            .and_then(|exe| exe.take(PROGRAM_HEAD).read_to_end(&mut head));
        Self {
            name: text(format!("/proc/{pid}/comm")),
            parent_name: parent.map_or_default(|parent| text(format!("/proc/{parent}/comm"))),
            thread_names: tasks.map(|task| text(format!("/proc/{pid}/task/{}/comm", task.tid))).collect(),
            maps: text(format!("/proc/{pid}/maps")),
            has_go_note: read.is_ok() && head.windows(GO_NOTE.len()).any(|bytes| bytes == GO_NOTE),
        }
    }

    fn software(&self) -> Software {
        let collectors = ["GC Thread#", ".NET Server GC"];
        let is_collector = |name: &&String| collectors.iter().any(|start| name.starts_with(start));
        Software {
            runtime: self.runtime(),
            server: self.server(),
            collector_threads: self.thread_names.iter().filter(is_collector).count(),
        }
    }

    fn is_named(&self, start: &str) -> bool {
        self.name.starts_with(start) || self.thread_names.iter().any(|name| name.starts_with(start))
    }

    fn runtime(&self) -> Option<Runtime> {
        if self.has_go_note {
            return Some(Runtime::Go);
        }
        // A native pool comes before the interpreter that loaded it.
        let signs: [(Runtime, &[&str], &[&str]); 9] = [
            (Runtime::Jvm, &["/libjvm.so"], &["VM Thread"]),
            (Runtime::Dotnet, &["/libcoreclr.so"], &[".NET "]),
            (Runtime::Node, &["/libnode.so", "/bin/node\n"], &["libuv-worker"]),
            (Runtime::Mkl, &["/libmkl_"], &[]),
            (Runtime::Openblas, &["openblas"], &[]),
            (Runtime::Blis, &["/libblis"], &[]),
            (Runtime::Openmp, &["/libgomp", "/libomp", "/libiomp"], &[]),
            (Runtime::Python, &["/libpython", "/bin/python"], &["python", "gunicorn", "uvicorn"]),
            (Runtime::Ruby, &["/libruby", "/bin/ruby"], &["ruby", "puma"]),
        ];
        let found = signs.into_iter().find(|(_, files, names)| {
            files.iter().any(|file| self.maps.contains(file)) || names.iter().any(|name| self.is_named(name))
        });
        found.map(|(runtime, ..)| runtime)
    }

    fn server(&self) -> Option<Server> {
        let names = [
            (Server::Gunicorn, "gunicorn"),
            (Server::Uvicorn, "uvicorn"),
            (Server::Puma, "puma"),
            (Server::PhpFpm, "php-fpm"),
            (Server::Nginx, "nginx"),
        ];
        // uvicorn's workers are fresh interpreters: only their parent has its name.
        let found =
            names.into_iter().find(|(_, name)| self.is_named(name) || self.parent_name.starts_with(name));
        found.map(|(server, _)| server)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn software(name: &str, parent_name: &str, threads: &[&str], maps: &str) -> Software {
        let thread_names = threads.iter().map(|&name| name.to_owned()).collect();
        let (name, parent_name, maps) = (name.into(), parent_name.into(), maps.into());
        Traits { name, parent_name, thread_names, maps, has_go_note: false }.software()
    }

    #[test]
    fn a_native_pool_is_named_before_its_interpreter_and_a_worker_by_its_parent() {
        let found = software("python3", "uvicorn", &[], "/usr/bin/python3\n/x/libscipy_openblas64_.so\n");
        assert_eq!((found.runtime, found.server), (Some(Runtime::Openblas), Some(Server::Uvicorn)));
    }

    #[test]
    fn thread_names_do_where_the_maps_are_closed() {
        let java = software("java", "sh", &["VM Thread", "GC Thread#0", "GC Thread#1"], "");
        assert_eq!((java.runtime, java.collector_threads), (Some(Runtime::Jvm), 2));
        assert_eq!(software("bundle", "bundle", &["puma srv tp 001"], "").server, Some(Server::Puma));
        assert_eq!(software("node_exporter", "sh", &[], ""), Software::default());
    }
}
