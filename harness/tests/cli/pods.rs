//! A pod's quota and requests, in the model.

use crate::experiments::{figure, predicted, with_file};

const POOL: &str = "cgroup = { limit = '250m', cpus = 2 }
    workload = { kind = 'pool', threads = 4, compute = '3ms', arrivals = 'poisson', rate = 70 }
    measure.duration = '20s'";

#[test]
fn an_equal_quota_adds_stalls_where_the_kernel_offsets_its_periods() {
    let stalls = |kernel: &str| {
        let points =
            predicted(POOL, &["--set", "pod_limit=max,same,2", "--set", &format!("kernel={kernel}")]);
        [1, 2].map(|point| figure(&points[point], "throttled_time") / figure(&points[0], "throttled_time"))
    };
    let ([equal, ample], [in_step, _]) = (stalls("6.12"), stalls("6.1"));
    assert!(equal > 1.3 && (0.8..1.2).contains(&ample) && in_step < 1.2, "{equal} {ample} {in_step}");
}

#[test]
fn requests_divide_a_cpu_and_a_neighbours_limit_holds_it_back() {
    let spinners = "cgroup = { cpus = 1, neighbour_threads = 1, request = 1 }\nworkload.kind = 'spin'";
    for (setting, share) in
        [("neighbour_request=3", 0.25), ("neighbour_limit=100m", 0.9), ("neighbour_limit=3", 0.25)]
    {
        let used = figure(&predicted(spinners, &["--set", setting])[0], "cpu_cores");
        assert!((used - share).abs() < 0.02, "{setting}: {used}");
    }
}

#[test]
fn what_kubernetes_would_refuse_is_refused() {
    for (settings, cause) in [
        ("pod_limit=100m", "cannot be below `limit`"),
        ("request=1", "no request above the limit"),
        ("request=max", "a number of cores"),
        ("request=100m weight=50", "not both"),
        ("request=100m neighbour_threads=1 neighbour_weight=100", "99 or 101"),
        ("pod_burst=10ms", "no effect"),
    ] {
        let options: Vec<&str> = settings.split(' ').flat_map(|setting| ["--set", setting]).collect();
        with_file("predict", POOL, &options).says(2, &[cause]);
    }
}
