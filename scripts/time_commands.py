#!/usr/bin/env python3
"""Times every command on a small input and on one ten times larger. Needs what `throttlelab run` needs."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from lab import Lab, rows, settings, table

# What the input is, and the arguments.
Case = tuple[str, list[str | Path]]

POOL = '[workload]\nkind = "pool"\narrivals = "poisson"\nwait = "5ms"\n'
BUSY_NOW_AND_THEN = """
import time
while True:
    sum(range(50_000))
    time.sleep(0.005)
"""
COUNTERS = {
    "cpu_cfs_periods_total": 50_000,
    "cpu_cfs_throttled_periods_total": 9_000,
    "cpu_cfs_throttled_seconds_total": 400,
    "cpu_usage_seconds_total": 1_200,
    "spec_cpu_period": 100_000,
    "spec_cpu_quota": 40_000,
}


def timed(lab: Lab, arguments: list[str | Path]) -> str:
    start = time.monotonic()
    with subprocess.Popen(
        [lab.program, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1, 4):
        sys.exit(f"{arguments} failed")
    return f"{time.monotonic() - start:.2f} s, {usage.ru_maxrss / 1000:.0f} MB"


def numbers(first: int, count: int, step: int, unit: str = "") -> str:
    return ",".join(f"{first + step * index}{unit}" for index in range(count))


def enlarged(lab: Lab, real: Path, count: int) -> Path:
    """A real run's one point, copied to so many: only the size matters here."""
    large = Path(shutil.copytree(real, lab.folder()))
    manifest, trials = json.loads((real / "manifest.json").read_text()), rows(real / "trials.csv")
    details = [json.loads(line) for line in (real / "details.jsonl").read_text().splitlines()]
    experiment = manifest["experiments"][0]
    point, points = experiment["points"][0], range(count)
    experiment["points"] = [
        {**point, "settings": {**point["settings"], "threads": 1 + index}} for index in points
    ]
    experiment["axes"] = ["threads"]
    (large / "manifest.json").write_text(json.dumps(manifest))
    lines = (json.dumps({**detail, "point": index}) + "\n" for index in points for detail in details)
    (large / "details.jsonl").write_text("".join(lines))
    with (large / "trials.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, trials[0].keys())
        writer.writeheader()
        writer.writerows({**row, "point": index} for index in points for row in trials)
    return large


def predicting(lab: Lab, scale: int) -> Iterator[Case]:
    pool, predicted = lab.experiment("sweep", POOL), lab.folder()
    sweep = settings(
        limit=numbers(200, 10, 100, "m"), threads=numbers(1, 10, 1), rate=numbers(50, 10 * scale, 30 // scale)
    )
    yield "`run --dry-run`, 1,000 points", ["run", pool, *sweep, "--dry-run"]
    yield "`predict`, 1,000 small pools", ["predict", pool, *sweep, "--out", predicted]
    yield "`report` of that", ["report", predicted]
    service = settings(rate=1000 * scale, compute="2ms", wait="20ms", gil="true")
    size: list[str | Path] = ["size", "--p99", "60ms", "--cpus", "96", *service, "--out", lab.folder()]
    yield "`size` on 96 CPUs, 1,000 requests a second", size


def reading_runs(lab: Lab, scale: int, real: Path) -> Iterator[Case]:
    large = enlarged(lab, real, 200 * scale)
    yield "`report`, 1,000 trials", ["report", large]
    yield "`report --paper`, the same", ["report", large, "--paper"]
    yield "`export`, the same", ["export", large]
    yield "`merge`, the same", ["merge", large, "--out", lab.folder()]
    yield "`compare`, 1,000 trials a side", ["compare", large, large]
    yield "`history`, 5 runs of 1,000 trials", ["history", *[large] * 5, "--out", lab.folder()]
    small = enlarged(lab, real, 6)
    yield "`history`, 30 runs of 30 trials", ["history", *[small] * 30 * scale, "--out", lab.folder()]


def measuring(lab: Lab, scale: int) -> Iterator[Case]:
    first, gate, program = lab.folder(), lab.folder(), ["--", "true"]
    trials = settings(repetitions=10 * scale)
    yield "`run`, 10 trials of `true`", ["run", *trials, "--out", first, *program]
    yield "`run --repeat` of that", ["run", "--repeat", first, "--yes", "--out", lab.folder()]
    against = ["--against", "/bin/true", "--threshold", "1000%"]
    yield "`run --against`, 10 pairs of `true`", ["run", *trials, *against, "--out", gate, *program]
    yield "`compare` of that", ["compare", gate]


def watching(lab: Lab, scale: int) -> Iterator[Case]:
    scrape, recording = lab.scratch / f"{scale}.prom", lab.scratch / f"{scale}.jsonl"
    lines = (
        f'container_{name}{{container="app",namespace="shop",pod="pod-{pod}"}} {value}\n'
        for name, value in COUNTERS.items()
        for pod in range(200 * scale)
    )
    scrape.write_text("".join(lines))
    yield "`inspect`, a scrape of 200 containers", ["inspect", scrape]
    with subprocess.Popen([sys.executable, "-c", BUSY_NOW_AND_THEN]) as busy:
        try:
            length = ["--duration", f"{3 * scale}s"]
            yield "`record` for 3 s", ["record", str(busy.pid), *length, "--out", recording]
        finally:
            busy.kill()
    yield "`size` of that", ["size", "--recording", recording, "--p99", "20ms", "--out", lab.folder()]


def main() -> None:
    lab = Lab.of(Lab.options(__doc__).parse_args())
    short = settings(limit="500m", rate=200, duration="300ms")
    real = lab.run(lab.experiment("pool", POOL), *short, "--shard", "1/1")
    times: dict[str, list[str]] = {}
    for scale in 1, 10:
        for cases in (
            predicting(lab, scale),
            reading_runs(lab, scale, real),
            measuring(lab, scale),
            watching(lab, scale),
        ):
            for what, arguments in cases:
                times.setdefault(what, []).append(timed(lab, arguments))
    table(
        ["Command and input", "That input", "Ten times as much"], ([what, *at] for what, at in times.items())
    )
    plain = ["list", "show convoy", "doctor", "clean", "completions bash", "man"]
    table(["Command", "Time"], ([f"`{line}`", timed(lab, [*line.split()])] for line in plain))


if __name__ == "__main__":
    main()
