//! From a point's settings to typed values. It refuses nothing, so that every stored run opens.

use throttlelab_model::{Kernel, Machine, Scenario};
use throttlelab_workloads::http::HttpRequest;
use throttlelab_workloads::time::{MICROSECOND, Nanos, from_millis};
use throttlelab_workloads::{Arrivals, Barrier, Class, Executor, Kind, Pool, Queue, Workload};

use super::value::ClassSetting;
use super::{KEYS, Key, Settings, Value, placeholders};
use crate::spec::{
    CpuLimits, Cpus, LimitChange, NeighbourGroup, PORT, PodLimit, Program, Server, Spec, Subject, Weight,
};

/// The keys that `size` chooses.
pub(super) const SIZED: [&str; 5] = ["limit", "burst", "processes", "threads", "fan_out"];

impl Settings {
    fn time(&self, key: &str) -> Nanos {
        from_millis(self.number(key).unwrap_or(0.0))
    }

    fn count(&self, key: &str) -> usize {
        self.number(key).unwrap_or(0.0) as usize
    }

    fn cpus(&self, key: &str) -> Cpus {
        match self.text(key) {
            None | Some("same-cpus") => Cpus::Same,
            Some("other-cpus") => Cpus::Other,
            Some(list) => Cpus::Listed(list.parse().unwrap_or_default()),
        }
    }

    pub(super) fn spec(&self) -> Spec {
        Spec {
            limits: self.limits(),
            subject: match (self.text("kind"), self.text("python")) {
                (Some("command"), _) => Subject::Program(self.program()),
                (Some("recorded"), _) => Subject::Recorded(self.text("recording").unwrap_or_default().into()),
                (_, Some(interpreter)) => Subject::Python(interpreter.into(), self.workload()),
                (_, None) => Subject::BuiltIn(self.workload()),
            },
            warmup: self.time("warmup"),
            duration: self.time("duration"),
            repetitions: self.count("repetitions").max(1),
        }
    }

    /// Of the measured group, or with the prefix of its neighbour. Beside a group with a request, one
    /// that has neither a request nor a weight gets its limit as its request, as in Kubernetes.
    fn weight(&self, prefix: &str) -> Weight {
        let [request, limit, weight] = self.resources(prefix);
        let by_requests = self.get("request").or(self.get("neighbour_request")).is_some();
        match weight {
            Some(Scenario::DEFAULT_WEIGHT) if by_requests => {
                Weight::Request(request.or(limit).unwrap_or(0.0))
            }
            weight => Weight::Plain(weight.unwrap_or(0.0) as u32),
        }
    }

    fn limits(&self) -> CpuLimits {
        let neighbours = self.count("neighbour_threads");
        CpuLimits {
            cores: self.number("limit"),
            period: (self.time("period") / MICROSECOND).max(1) * MICROSECOND,
            burst: self.time("burst") / MICROSECOND * MICROSECOND,
            pod: (self.number("pod_limit").is_some() || self.text("pod_limit") == Some("same")).then(|| {
                PodLimit {
                    cores: self.number("pod_limit"),
                    burst: self.time("pod_burst") / MICROSECOND * MICROSECOND,
                }
            }),
            weight: self.weight(""),
            cpus: if self.get("cpuset").is_some() {
                self.cpus("cpuset")
            } else {
                Cpus::First(self.count("cpus"))
            },
            client_cpus: self.cpus("client"),
            change: self.get("resize_limit").map(|limit| LimitChange {
                after: self.time("resize_at"),
                cores: limit.number(),
                followed: self.flag("follow_limit"),
            }),
            neighbour: (neighbours > 0).then(|| NeighbourGroup {
                threads: neighbours,
                weight: self.weight("neighbour_"),
                cores: self.number("neighbour_limit"),
                cpus: self.cpus("neighbour_cpuset"),
            }),
        }
    }

    fn workload(&self) -> Workload {
        Workload {
            kind: match self.text("kind") {
                Some("convoy") => Kind::Convoy,
                Some("event-loop") => Kind::EventLoop { connections: self.count("clients") },
                Some("fork-join") => Kind::ForkJoin(self.barrier()),
                Some("pool") => Kind::Pool(self.pool()),
                _ => Kind::Spin {
                    sleepers: self.count("sleepers"),
                    sleeper_interval: self.time("sleeper_interval"),
                },
            },
            processes: self.count("processes").max(1),
            threads: self.count("threads"),
            gil: self.flag("gil").then(|| self.time("switch_interval")),
            compute: self.time("compute"),
            working_set: self.count("working_set"),
        }
    }

    fn barrier(&self) -> Barrier {
        match self.text("barrier") {
            Some("spin") => Barrier::Spin,
            Some("yield") => Barrier::Yield,
            Some("spin-then-sleep") => Barrier::SpinThenSleep(self.time("spin_time")),
            _ => Barrier::Sleep,
        }
    }

    fn arrivals(&self) -> Arrivals {
        match self.number("rate") {
            None => Arrivals::Closed { clients: self.count("clients") },
            Some(rate) => Arrivals::Open {
                rate,
                batch: self.count("batch"),
                poisson: self.text("arrivals") == Some("poisson"),
            },
        }
    }

    fn pool(&self) -> Pool {
        let class = |class: &ClassSetting| Class {
            share: class.share,
            compute: from_millis(class.compute_ms),
            wait: from_millis(class.wait_ms),
            threads: class.threads,
        };
        let request_bytes = self.count("request_bytes");
        let when_full = self.text("when_full").and_then(|word| word.parse().ok()).unwrap_or_default();
        Pool {
            arrivals: self.arrivals(),
            executor: match self.text("executor") {
                Some("thread-per-request") => Executor::ThreadPerRequest,
                Some("async") => Executor::Async { blocking: self.flag("blocking") },
                Some("work-stealing") => Executor::WorkStealing,
                _ => Executor::Threads,
            },
            wait: self.time("wait"),
            service: self.text("service").and_then(|word| word.parse().ok()).unwrap_or_default(),
            queue: self.get("queue").map(|queue| match queue.number() {
                Some(capacity) => Queue { capacity: capacity as usize, when_full, request_bytes },
                None => Queue::unbounded(request_bytes, self.count("processes").max(1)),
            }),
            connections: self.number("connections").map(|slots| slots as usize),
            critical: self.time("critical"),
            released: self.time("released"),
            fan_out: self.count("fan_out").max(1),
            phases: self.count("phases").max(1),
            barrier: self.barrier(),
            subtasks: self.count("subtasks"),
            classes: if let Some(Value::Classes(classes)) = self.get("classes") {
                classes.iter().map(class).collect()
            } else {
                Vec::new()
            },
            separate_pools: self.text("pools") == Some("separate"),
        }
    }

    /// What `{name}` stands for.
    fn placeholder(&self, name: &str) -> Option<String> {
        let Some(key) = KEYS.iter().find(|key| key.name == name || key.column() == name) else {
            let variable =
                self.get(&name.to_lowercase()).filter(|_| Key::named(&name.to_lowercase()).is_none());
            let variable = variable.map(Value::to_string);
            return if name == "port" { Some(PORT.into()) } else { variable };
        };
        match self.of(key)? {
            _ if key.takes_placeholders() || !key.sweeps() => None,
            value => Some(if key.name == name { key.spell(value) } else { value.to_string() }),
        }
    }

    fn filled(&self, text: &str) -> String {
        placeholders::fill(text, |name| self.placeholder(name))
    }

    fn program(&self) -> Program {
        let words = |key| match self.get(key) {
            Some(Value::Words(words)) => Some(words.iter().map(|word| self.filled(word)).collect()),
            _ => None,
        };
        let table = |key| match self.get(key) {
            Some(Value::Variables(table)) => {
                table.iter().map(|(name, value)| (name.clone(), self.filled(value))).collect()
            }
            _ => Default::default(),
        };
        let text = |key| self.text(key).map(String::from);
        let server = |url| Server {
            request: HttpRequest {
                url: self.filled(url),
                method: text("method").unwrap_or_default(),
                headers: table("headers"),
                body: self.filled(self.text("body").unwrap_or_default()),
            },
            arrivals: self.arrivals(),
        };
        Program {
            command: words("command").unwrap_or_default(),
            env: table("env"),
            stdin: self.text("stdin").map(|path| self.filled(path)),
            load: words("load"),
            throughput_pattern: text("throughput_pattern"),
            p99_pattern: text("p99_pattern"),
            p99_unit: text("p99_unit"),
            failure_pattern: text("failure_pattern"),
            server: self.text("url").map(server),
            timeout: self.time("timeout"),
        }
    }

    /// The calibrated machine, with what the `[model]` table sets.
    pub(super) fn machine(&self, mut machine: Machine) -> Machine {
        let costs = &mut machine.costs;
        for (key, parameter) in [
            ("tick", &mut machine.tick),
            ("slice", &mut machine.slice),
            ("switch_cost", &mut costs.switch),
            ("futex_cost", &mut costs.futex),
            ("cold_cost", &mut costs.cold),
            ("idle_exit_cost", &mut costs.idle_exit),
            ("wake_latency", &mut costs.wake_latency),
            ("wake_cost", &mut costs.wake),
            ("timer_cost", &mut costs.timer),
            ("socket_cost", &mut costs.socket),
            ("spawn_cost", &mut costs.spawn),
            ("request_cost", &mut costs.request),
            ("contention_cost", &mut costs.contention),
        ] {
            *parameter = self.number(key).map_or(*parameter, from_millis);
        }
        costs.brief_idle = self.number("brief_idle").unwrap_or(costs.brief_idle);
        costs.requester_wins = self.number("requester_wins").unwrap_or(costs.requester_wins);
        let kernel = self.text("kernel").and_then(|release| release.parse::<Kernel>().ok());
        machine.kernel = kernel.unwrap_or(machine.kernel);
        if self.get("hrtick").is_some() {
            machine.hrtick = self.flag("hrtick");
        } else if let Some(kernel) = kernel {
            machine.hrtick = kernel.has_hrtick();
        }
        machine
    }

    fn with(&self, values: impl IntoIterator<Item = (&'static str, f64)>) -> Self {
        let mut changed = self.clone();
        for (key, value) in values {
            changed.0.entry(key.into()).and_modify(|old| *old = Value::Number(value));
        }
        changed
    }

    /// The same under a limit that `size` tries, with the burst on container and pod alike.
    pub fn with_limit(&self, limit: f64, burst_ms: f64, duration_ms: f64) -> Self {
        self.with([("limit", limit), ("burst", burst_ms), ("pod_burst", burst_ms), ("duration", duration_ms)])
    }

    /// The same with these processes, threads and fan_out.
    pub fn with_workers(&self, counts: [usize; 3]) -> Self {
        self.with(SIZED[2..].iter().copied().zip(counts.map(|count| count as f64)))
    }

    /// The request, limit and weight of the measured group, or with the prefix of its neighbour.
    pub(super) fn resources(&self, prefix: &str) -> [Option<f64>; 3] {
        ["request", "limit", "weight"].map(|key| self.number(&format!("{prefix}{key}")))
    }

    pub fn request(&self) -> Option<f64> {
        self.number("request")
    }

    pub fn without_neighbour(&self) -> Self {
        self.with([("neighbour_threads", 0.0)])
    }

    /// What a reader would not assume, but for the keys that `size` chooses.
    pub fn assumptions(&self, keys: impl Iterator<Item = &'static Key>) -> Vec<String> {
        let told = |key: &Key| {
            let value = self.of(key).filter(|_| !SIZED.contains(&key.name) && key.name != "pod_limit")?;
            let matters = ["compute", "wait", "rate", "period"].contains(&key.name);
            (matters || !key.goes_without_saying(value, self)).then(|| key.phrase(value))
        };
        keys.filter_map(told).collect()
    }
}
