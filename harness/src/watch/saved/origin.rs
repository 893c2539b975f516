//! Which group and which file the lines of a terminal came from, by its prompts, commands and headings.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let programs =
        "sudo|cat|tail|head|more|e?grep|cd|sleep|kubectl|k|oc|docker|podman|crictl|nproc|for|while|watch";
    pattern(&format!(r"^(?:(.*?)[$#%>❯]\s*)??((?:{programs})(?:\s.*)?)$"))
});
static HEADING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:==> (.+) <==|[#=\-\s]*(\S*\bcpu(?:acct|set)?\.[a-z_.]+):?[=\-\s]*)$"));
static HOST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w@([\w.-]+)"));
static FOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[:\s])(/\S*)\s*$|@\S+ (\S+)\]$"));
static EXEC: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bexec\s+(.*?)\s+(?:--|cat|sh|bash|grep|tail)\s"));
/// The mount, and the controller's folder on v1, are no part of a group's name.
static MOUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:.*/sys/fs/cgroup)?(?:/(?:cpu|cpuacct|cpuset|cpu,cpuacct|cpuacct,cpu|unified))?(?:/|$)")
});

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupFile {
    pub group: String,
    /// Such as `cpu.stat`; empty if unknown.
    pub file: String,
}

#[derive(Debug, Default)]
pub struct TerminalState {
    host: String,
    container: String,
    folder: String,
    /// The files that the last command or heading named, and whose lines are yet to end.
    pub expected: VecDeque<GroupFile>,
}

impl TerminalState {
    /// Takes note of a command or a heading, and says whether the line was one.
    pub fn follow(&mut self, line: &str) -> bool {
        if let Some(parts) = COMMAND.captures(line) {
            self.follow_prompt(parts.get(1).map_or("", |prompt| prompt.as_str()));
            self.follow_command(&parts[2]);
        } else if let Some(path) = HEADING.captures(line).and_then(|parts| parts.get(1).or(parts.get(2))) {
            self.expected = [self.locate(path.as_str())].into();
        } else {
            return false;
        }
        true
    }

    fn follow_prompt(&mut self, prompt: &str) {
        if let Some(host) = HOST.captures(prompt) {
            self.host = host[1].to_owned();
        }
        if let Some(folder) = FOLDER.captures(prompt).and_then(|parts| parts.get(1).or(parts.get(2))) {
            self.folder = folder.as_str().to_owned();
        }
    }

    fn follow_command(&mut self, command: &str) {
        let target = EXEC.captures(command).map_or_default(|parts| parts[1].to_owned());
        self.container =
            target.split_whitespace().filter(|word| !word.starts_with('-')).collect::<Vec<_>>().join("/");
        self.expected.clear();
        let mut previous = "";
        for word in command.split([' ', '\t', ';', '"', '\'', '|', '&']).filter(|word| !word.is_empty()) {
            let file = word.rsplit('/').next().unwrap_or(word);
            if previous == "cd" {
                self.folder = self.absolute(word);
            } else if word == "nproc" {
                let group = self.expected.back().cloned().unwrap_or_else(|| self.locate(word)).group;
                self.expected.push_back(GroupFile { group, file: word.to_owned() });
            } else if ["cpu.", "cpuacct.", "cpuset."].iter().any(|start| file.starts_with(start)) {
                self.expected.push_back(self.locate(word));
            }
            previous = word;
        }
    }

    fn absolute(&self, path: &str) -> String {
        let start = if path.starts_with('/') { "" } else { &self.folder };
        let mut parts = Vec::new();
        for part in start.split('/').chain(path.split('/')) {
            match part {
                "" | "." => {}
                ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
                name => parts.push(name),
            }
        }
        format!("/{}", parts.join("/"))
    }

    pub fn locate(&self, path: &str) -> GroupFile {
        let path = self.absolute(path);
        let (folder, file) = path.rsplit_once('/').unwrap_or_default();
        let parts = [&self.host, &self.container, &*MOUNT.replace(folder, "")].map(str::to_owned);
        let named: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        GroupFile { group: named.join("/"), file: file.to_owned() }
    }

    /// Where a line without a file's name in front of it comes from.
    pub fn current(&self) -> GroupFile {
        self.expected
            .front()
            .cloned()
            .unwrap_or_else(|| GroupFile { file: String::new(), ..self.locate("unnamed") })
    }

    /// Moves on to the next expected file that `fits`, if there is one.
    pub fn skip_to(&mut self, from: usize, fits: impl Fn(&str) -> bool) -> bool {
        let found = self.expected.iter().skip(from).position(|expected| fits(&expected.file));
        if let Some(position) = found {
            self.expected.drain(..from + position);
        }
        found.is_some()
    }
}
