#!/usr/bin/env python3
"""Measures the harness itself. Each check prints its figures as Markdown.

Needs what `throttlelab run` needs and an otherwise idle host.
"""

import itertools
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import time
from pathlib import Path

from lab import Lab, Point, perform, points, rows, settings, table, value

T_OF_FIVE = 2.776
SPIN = '[workload]\nkind = "spin"\n'


def quota(lab: Lab) -> None:
    """Saturated spinners against their limit, and against one thread with none."""
    cases = '[[case]]\nname = "limited"\nlimit = ["100m", "500m", 1]\nthreads = [1, 2, 16]\n[[case]]\nname = "free"\n'
    *limited, free = points(lab.run(lab.experiment("quota", SPIN + cases)))
    body = []
    for point in limited:
        limit = value(point, "throughput", "limit_cores")
        work = value(point, "throughput") / limit / value(free, "throughput")
        body.append(
            [
                limit,
                point["throughput"]["threads"],
                f"{value(point, 'cpu_cores') / limit - 1:+.2%}",
                f"{work - 1:+.2%}",
            ]
        )
    table(
        ["Limit", "Threads", "`cpu_cores` against the limit", "Throughput against limit × one thread"], body
    )


def beside_cpython(lab: Lab, python: str, metrics: list[str], *arguments: str) -> None:
    found = points(lab.run(*arguments, *settings(python=f"none,{python}")))

    def place(point: Point) -> list[str]:
        return [point["throughput"][key] for key in ("cpus", "limit_cores", "threads")]

    def figure(point: Point, metric: str) -> str:
        return f"{value(point, metric):.4g} ({value(point, metric, 'ci_low'):.3g} to {value(point, metric, 'ci_high'):.3g})"

    pairs = zip(found[::2], found[1::2], strict=True)
    body = [
        [*place(own), *(figure(point, m) for m in metrics for point in (own, real))] for own, real in pairs
    ]
    table(
        ["CPUs", "Limit", "Threads", *(f"`{m}`, {who}" for m in metrics for who in ("emulated", "CPython"))],
        body,
    )


def cpython(lab: Lab) -> None:
    """The emulated lock against $PYTHON and the free-threaded $PYTHON_FREE."""
    ordinary, free = os.environ["PYTHON"], os.environ["PYTHON_FREE"]
    beside_cpython(lab, ordinary, ["throughput"], "convoy", *settings(threads="0,1,2,4", repetitions=5))
    counters = ["cpu_cores", "throttled_time"]
    beside_cpython(lab, ordinary, counters, "gil-ceiling", *settings(repetitions=2))
    beside_cpython(lab, free, counters, "free-threading", *settings(cpus=2, gil="false", repetitions=2))


def caches(lab: Lab) -> None:
    """Throughput with working sets, over that of two threads: predicted against measured."""
    sizes = ["16Ki", "128Ki", "512Ki", "2Mi", "8Mi"]
    keys = settings(limit="max", working_set=",".join(sizes), threads="2,8,32,256", duration="1s")
    by_threads = points(lab.run("spin", *keys))
    body, factors, slowed = [], [], []
    for index, size in enumerate(sizes):
        two, *others = by_threads[index :: len(sizes)]
        cells = []
        for point in others:
            measured, predicted = (
                value(point, "throughput", column) / value(two, "throughput", column)
                for column in ("measured", "predicted")
            )
            cells.append(f"{measured:.2f}, {predicted:.2f}")
            factors.append(max(measured / predicted, predicted / measured))
            if measured < 0.8:
                slowed.append(abs(predicted / measured - 1))
        body.append([size, *cells])
    table(["Working set", "8 threads", "32", "256"], body)
    lab.report(max(factors) <= 1.5, f"the worst ratio is off by {max(factors):.2f}×")
    median = statistics.median(slowed)
    lab.report(median <= 0.25, f"the {len(slowed)} under 0.8 are off by {median:.0%} in the median")


def overhead(lab: Lab) -> None:
    """Set-up time, the supervisor's CPU and a worker's memory."""
    cases = '[[case]]\nname = "spin"\nlimit = "500m"\nthreads = [1, 16, 64, 2000]\n'
    pool = 'kind = "pool"\ncompute = "50us"\narrivals = "poisson"\nrate = 50000\nqueue = "unbounded"\n'
    cases += f'[[case]]\nname = "overloaded pool"\n{pool}duration = ["1s", "5s"]\nrepetitions = 1\n'
    trials = rows(
        lab.run(lab.experiment("overhead", SPIN + "[measure]\nrepetitions = 3\n" + cases)) / "trials.csv"
    )
    body = []
    for point in sorted({trial["point"] for trial in trials}):
        own = [trial for trial in trials if trial["point"] == point]
        worst = [
            max(float(trial[key]) for trial in own) for key in ("setup_ms", "supervisor_cores", "peak_memory")
        ]
        place = [own[0][key] for key in ("case", "threads", "duration_ms")]
        body.append([*place, f"{worst[0]:.1f}", f"{worst[1]:.3%}", f"{worst[2]:.1f}"])
    table(
        [
            "Workload",
            "Threads",
            "Window (ms)",
            "Set-up and tear-down (ms)",
            "Supervisor's CPU",
            "Resident (MB)",
        ],
        body,
    )


def coverage(lab: Lab) -> None:
    """How often the intervals of 100 short runs hold the long-run value: at five trials, and where --precision stops."""
    spin = lab.experiment("coverage", SPIN + 'threads = 2\n[cgroup]\nlimit = "100m"\nperiod = "20ms"\n')
    common = ["--calibration", str(lab.run(spin, *settings(repetitions=1, duration="20ms"))), spin]
    fixed, stopped, counts, long = [], [], [], []
    for run in range(100):
        folder = lab.run(
            *common, *settings(duration="100ms", warmup="60ms"), "--precision", "25%", "--budget", "3s"
        )
        point = points(folder)[0]
        stopped.append((value(point, "throughput", "ci_low"), value(point, "throughput", "ci_high")))
        counts.append(value(point, "throughput", "trials"))
        first = [
            float(row["throughput"]) for row in rows(folder / "trials.csv") if row["status"] != "disturbed"
        ][:5]
        half = T_OF_FIVE * statistics.stdev(first) / 5**0.5
        fixed.append((statistics.mean(first) - half, statistics.mean(first) + half))
        if run % 25 == 12:
            long.append(
                value(points(lab.run(*common, *settings(duration="3s", repetitions=1)))[0], "throughput")
            )
    truth = statistics.mean(long)
    for name, intervals in (
        ("5 trials", fixed),
        (f"--precision, {statistics.mean(counts)} trials on average", stopped),
    ):
        held = sum(low <= truth <= high for low, high in intervals)
        lab.report(held >= 90, f"{name}: {held} of 100 intervals hold the long-run value")


def guests(lab: Lab) -> None:
    """Saturated spinners on cgroup v2: against the limit on 2 CPUs, and against the model on 8 and 16."""

    def in_guest(kernel: str, cpus: int, **keys: object) -> list[Point]:
        folder, guest = lab.folder(), Path(__file__).with_name("guest")
        options = ["--binary", lab.program, "--kernel", kernel, "--cpus", str(cpus)]
        run = ["run", "spin", "--no-report", "--out", str(folder), *settings(cpus=cpus, **keys)]
        subprocess.run([guest, *options, *run], capture_output=True, check=True)
        return points(folder)

    found = in_guest("6.12", 2, limit="100m,500m,1", threads="1,2,16", repetitions=2)
    misses = [value(point, "cpu_cores") / value(point, "cpu_cores", "limit_cores") - 1 for point in found]
    print("`cpu_cores` against the limit:", *(f"{miss:+.2%}" for miss in misses))
    body = []
    for kernel, cpus in itertools.product(["6.1", "6.12"], [8, 16]):
        for point in in_guest(kernel, cpus, limit="500m,1", threads=cpus, repetitions=2):
            figures = [
                value(point, "throttled_time", column) for column in ("limit_cores", "measured", "predicted")
            ]
            body.append(
                [
                    kernel,
                    cpus,
                    *(f"{figure:.3g}" for figure in figures),
                    f"{figures[2] / figures[1] - 1:+.1%}",
                ]
            )
    table(["Kernel", "CPUs", "Limit", "`throttled_time`", "Predicted", "Error"], body)


def size(lab: Lab) -> None:
    """Whether `size` is safe and tight for 20 random services."""
    draw = random.Random(int(os.environ.get("SEED", "1")))
    body: list[list[float]] = []
    calibration = str(lab.run("spin", *settings(limit=1, threads=1, repetitions=1, duration="100ms")))
    while len(body) < 20:
        compute, wait = round(draw.uniform(0.5, 4), 2), round(draw.choice([0, draw.uniform(2, 40)]), 1)
        rate = round(draw.uniform(0.15, 0.9) * 1000 / compute)
        service = settings(
            compute=f"{compute}ms", wait=f"{wait}ms", rate=rate, gil=draw.random() < 0.5, repetitions=3
        )
        target = round((compute + wait) * draw.uniform(1.5, 3) + draw.uniform(10, 50))
        common = [*service, "--calibration", calibration]
        folder = lab.folder()
        answer = json.loads(
            lab.call("size", "--p99", f"{target}ms", *common, "--verify", "--json", "--out", folder).stdout
        )
        if answer["limit_cores"] is None:
            continue
        duration = points(folder)[0]["throughput"]["duration_ms"]
        shape = settings(processes=answer["processes"], threads=answer["threads"], duration=f"{duration}ms")
        lower = lab.experiment("lower", '[workload]\nkind = "pool"\narrivals = "poisson"\n')
        point = points(
            lab.run(lower, *common, *shape, *settings(limit=0.75 * answer["limit_cores"], repetitions=2))
        )[0]
        measured = round(answer["verified"]["measured_ms"], 1), round(value(point, "latency_p99"), 1)
        body.append(
            [
                compute,
                wait,
                rate,
                answer["limit_cores"],
                answer["processes"],
                answer["threads"],
                target,
                *measured,
            ]
        )
    table(["Compute", "Wait", "Rate", "Limit", "Processes", "Threads", "Target", "p99", "p99 at 75%"], body)
    met, missed = sum(row[7] <= row[6] for row in body), sum(row[8] > row[6] for row in body)
    lab.report(met >= 18 and missed >= 16, f"met in {met} of 20; missed at 75% of the limit in {missed}")


def own_groups() -> list[Path]:
    return [group for group in Path("/sys/fs/cgroup").glob("**/throttlelab*") if group.suffix != ".scope"]


def kills(lab: Lab) -> None:
    """Ends 100 runs at random moments, and looks for what they leave."""
    draw, faults = random.Random(1), []
    arguments = [
        "convoy",
        "sub-core",
        "--no-report",
        *settings(processes=2, duration="100ms", warmup="20ms", repetitions=50),
    ]
    for number in range(100):
        folder, way = lab.folder(), ["SIGINT", "SIGTERM", "SIGKILL", "worker"][number % 4]
        stored = ["--calibration", str(lab.scratch / "calibrated")] if number % 5 else []
        if not (lab.scratch / "calibrated").exists():
            shutil.move(
                lab.run("spin", *settings(limit=1, threads=1, repetitions=1)), lab.scratch / "calibrated"
            )
        command = [lab.program, "run", *arguments, *stored, "--out", str(folder)]
        run = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )

        def in_session(*more: str, session: int = run.pid) -> list[int]:
            found = subprocess.run(["pgrep", "-s", str(session), *more], capture_output=True, check=False)
            return [int(pid) for pid in found.stdout.split()]

        time.sleep(draw.uniform(0, 1.2))
        while way == "worker" and run.poll() is None:
            for pid in in_session("-f", "worker-process")[:1]:
                subprocess.run(["kill", "-KILL", str(pid)], capture_output=True, check=False)
            time.sleep(0.05)
        if way != "worker":
            run.send_signal(signal.Signals[way])
        code = run.wait()
        if way == "SIGKILL":
            time.sleep(0.2)
        expected = [3] if way == "worker" else [128 + signal.Signals[way], -signal.Signals[way]]
        faults += [f"{way}: exit {code}"] * (code not in expected)
        faults += [f"{way}: process {pid} survived" for pid in in_session("-r", "R,S,D,T")]
        faults += [f"{way}: {group} is left" for group in own_groups()]
        if (folder / "manifest.json").exists():
            lab.call("export", folder, "--out", lab.folder())
    lab.report(not faults, "\n".join([f"100 runs ended, {len(faults)} faults", *faults]))


def stops(lab: Lab) -> None:
    """How soon a signal ends a run of 20,000 threads: while it calibrates, starts them and measures."""
    keys = settings(processes=4, threads=5000, limit="500m", duration="2s", repetitions=1)
    body: list[list[object]] = []
    for way, delay in zip(itertools.cycle([signal.SIGINT, signal.SIGTERM]), [0.3, 0.05, 0.3, 0.8, 1.5, 2.5]):
        command = [lab.program, "run", lab.experiment("wide", SPIN), *keys, "--out", str(lab.folder())]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
            assert run.stderr
            # All but the first count from the line that announces the trial.
            for line in run.stderr:
                if not body or " left: " in line:
                    break
            time.sleep(delay)
            began = time.monotonic()
            run.send_signal(way)
            code, took = run.wait(), time.monotonic() - began
        body.append([way.name, delay, f"{took:.2f}"])
        lab.report(
            took <= 1 and code == 128 + way and not own_groups(), f"{way.name}: exit {code} in {took:.2f} s"
        )
    table(["Signal", "After, s", "Ended in, s"], body)


if __name__ == "__main__":
    perform(
        __doc__,
        {
            check.__name__: check
            for check in (quota, cpython, caches, overhead, coverage, guests, size, kills, stops)
        },
    )
