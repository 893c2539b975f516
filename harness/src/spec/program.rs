//! A user's own program.

use std::collections::BTreeMap;
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use throttlelab_workloads::Arrivals;
use throttlelab_workloads::http::HttpRequest;
use throttlelab_workloads::time::Nanos;

/// Stands for `{port}` until a trial has one. No argument can hold a NUL.
pub const PORT: &str = "\0port";

/// The built-in load.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub request: HttpRequest,
    pub arrivals: Arrivals,
}

/// With its placeholders filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The file that each trial reads as its standard input.
    pub stdin: Option<String>,
    pub load: Option<Vec<String>>,
    pub throughput_pattern: Option<String>,
    pub p99_pattern: Option<String>,
    /// The unit of a bare number that `p99_pattern` matches.
    pub p99_unit: Option<String>,
    pub failure_pattern: Option<String>,
    pub server: Option<Server>,
    pub timeout: Nanos,
}

pub fn is_runnable(file: &Path) -> bool {
    file.is_file() && access(file, AccessFlags::X_OK).is_ok()
}

impl Program {
    pub fn on_port(&self, port: u16) -> Self {
        let mut filled = self.clone();
        let requested = filled.server.iter_mut().flat_map(|Server { request, .. }| {
            [&mut request.url, &mut request.body].into_iter().chain(request.headers.values_mut())
        });
        let words = filled.command.iter_mut().chain(filled.load.iter_mut().flatten());
        for text in words.chain(filled.env.values_mut()).chain(requested) {
            *text = text.replace(PORT, &port.to_string());
        }
        filled
    }

    pub fn wants_port(&self) -> bool {
        self.on_port(0) != *self
    }

    /// Whether its figure is the time that it takes.
    pub fn is_timed(&self) -> bool {
        self.server.is_none() && self.load.is_none() && self.throughput_pattern.is_none()
    }

    /// Whether a program of this name would start.
    pub fn can_run(&self, name: &str) -> bool {
        if name.contains('/') {
            return is_runnable(Path::new(name));
        }
        let path =
            self.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        std::env::split_paths(&path).any(|folder| is_runnable(&folder.join(name)))
    }
}
