#!/usr/bin/env python3
"""Measures how often the gates are wrong. Needs what `throttlelab run` needs, and an otherwise idle host.

Each sub-command but `stored` and `exports` measures one figure of `run --against`, in comparisons that share no
trial. `stored` checks `compare` on separate runs, and noise, shards and resuming, in about 5 minutes.
To keep it that short, it reuses runs: 40 comparisons are pairs among 8 runs, and 20 are 4 of those
against 5 changed ones.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import paired
from lab import Lab, Row, rows

# Hashes blocks of the given size for a second.
HASHING = """
import hashlib, sys, time
block, count, start = bytes(int(sys.argv[1])), 0, time.monotonic()
while (elapsed := time.monotonic() - start) < 1:
    hashlib.sha256(block).digest()
    count += 1
print("rate", count / elapsed)
"""
SPIN = 'cgroup.limit = "500m"\nworkload = { kind = "spin", threads = 2 }\n'
POOL = (
    'cgroup.limit = "500m"\n'
    'workload = { kind = "pool", arrivals = "poisson", rate = 200, threads = 16, wait = "10ms" }\n'
)
SHORT = ["--set", "duration=100ms", "--set", "warmup=100ms"]
REGRESSED, INCONCLUSIVE = 1, 4


def verdicts(lab: Lab, base: Path, new: Path, *options: str) -> dict[str, str]:
    compared = json.loads(lab.call("compare", base, new, "--json", *options).stdout)["rows"]
    return {row["metric"]: row["verdict"] for row in compared}


def rows_of(run: Path) -> list[Row]:
    return rows(run / "trials.csv")


def final_trials(run: Path) -> list[tuple[str, str, str]]:
    return sorted(
        (row["point"], row["repetition"], row["seed"]) for row in rows_of(run) if row["status"] != "disturbed"
    )


def hashing(size: int) -> list[str]:
    return ["--set", "throughput_pattern=rate ([0-9.]+)", "--", sys.executable, "-c", HASHING, str(size)]


def identical(lab: Lab, what: str, runs: list[Path]) -> None:
    pairs = [(run, runs[(index + gap) % 8]) for index, run in enumerate(runs) for gap in range(1, 6)]
    codes = Counter(lab.call("compare", *pair).returncode for pair in pairs)
    lab.report(
        codes[REGRESSED] <= 1 and codes[INCONCLUSIVE] <= 4,
        f"identical runs of {what}: {codes[REGRESSED]} regressions, {codes[INCONCLUSIVE]} inconclusive of 40",
    )


def interleaved(lab: Lab, same: list[str], changed: list[str]) -> tuple[list[Path], list[Path]]:
    bases, news = [], []
    for index in range(8):
        bases.append(lab.run(*same))
        if index < 5:
            news.append(lab.run(*changed))
    return bases, news


def check_throughput(lab: Lab) -> None:
    bases, slower = interleaved(lab, hashing(200_000), hashing(210_000))
    identical(lab, "a program", bases)
    caught = sum(
        lab.call("compare", base, new).returncode == REGRESSED for base in bases[:4] for new in slower
    )
    lab.report(caught >= 19, f"a program that does 5% more work: caught in {caught} of 20")


def check_tail(lab: Lab) -> None:
    pool = lab.experiment("pool", POOL)
    bases, slower = interleaved(lab, [pool], [pool, "--set", "wait=22ms"])
    identical(lab, "a pool with Poisson arrivals", bases)
    found = [verdicts(lab, base, new, "--ignore", "wait") for base in bases[:4] for new in slower]
    caught = sum((each["latency_p99"], each["throughput"]) == ("regressed", "unchanged") for each in found)
    lab.report(caught >= 19, f"a p99 that doubles at unchanged throughput: caught in {caught} of 20")


def check_recalibration(lab: Lab) -> None:
    spin = lab.experiment("spin", SPIN)
    identical(lab, "spin, each calibrated anew", [lab.run(spin) for _ in range(8)])


def check_noise(lab: Lab) -> None:
    spin = [lab.experiment("spin", SPIN), "--set", "limit=max", "--set", "repetitions=3"]
    base = lab.run(*spin)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            noisy = lab.run(*spin)
        finally:
            neighbour.kill()
    compared = lab.call("compare", base, noisy)
    lab.report(
        compared.returncode == INCONCLUSIVE and "were noisy" in compared.stdout,
        f"beside a busy loop: exit {compared.returncode}, {dict(Counter(row['status'] for row in rows_of(noisy)))}",
    )


def check_shards(lab: Lab) -> None:
    sweep = [lab.experiment("spin", SPIN), "--set", "threads=1,2", *SHORT]
    whole, merged = lab.run(*sweep), lab.scratch / "merged"
    shards = [lab.run(*sweep, "--shard", f"{index}/3") for index in (1, 2, 3)]
    lab.call("merge", *shards, "--out", merged)
    lab.report(
        final_trials(merged) == final_trials(whole) != [],
        f"three shards hold {len(final_trials(merged))} trials, the whole run {len(final_trials(whole))}",
    )


def check_resume(lab: Lab) -> None:
    """One run is killed 20 times, with more trials than it can finish in between."""
    out, repetitions, moments = lab.scratch / "killed", 70, random.Random(1)
    first = [lab.experiment("spin", SPIN), "--set", f"repetitions={repetitions}", *SHORT, "--out", str(out)]
    lost = kills = 0
    finished: list[Row] = []
    for turn in range(20):
        arguments = [lab.program, "run", *(["--resume", str(out)] if turn else first)]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while not (out / "manifest.json").exists() and run.poll() is None:
                time.sleep(0.01)
            time.sleep(moments.uniform(0, 1.4))
            run.kill()
        kills += run.returncode == -9
        lost += sum(row not in rows_of(out) for row in finished)
        finished = rows_of(out)
    lab.call("run", "--resume", out)
    lost += sum(row not in rows_of(out) for row in finished)
    taken = [int(repetition) for _, repetition, _ in final_trials(out)]
    lab.report(
        kills == 20 and lost == 0 and sorted(taken) == list(range(repetitions)),
        f"{kills} kills and resumes: {lost} trials lost, {len(taken) - len(set(taken))} doubled, "
        f"{len(set(taken))} of {repetitions} taken",
    )


def check_exports(lab: Lab, bencher_schema: Path, junit_schema: Path) -> None:
    """Needs check-jsonschema and xmllint. github-action-benchmark wants a list of entries, and no empty one."""
    builds = [shutil.copy(shutil.which("true") or "", lab.scratch / name) for name in ("old", "new")]
    runs = [lab.run("--", build) for build in builds]
    runs += [lab.run("--against", builds[0], "--budget", "2s", "--", builds[1])]
    runs += [lab.run(lab.experiment(name, text)) for name, text in (("spin", SPIN), ("pool", POOL))]
    series = []
    for run in runs:
        lab.call("export", run)
        files = run / "exports"
        lists = [json.loads((files / f"{way}-is-better.json").read_text()) for way in ("bigger", "smaller")]
        checks: list[list[str | Path]] = [
            [
                sys.executable,
                "-m",
                "check_jsonschema",
                "-q",
                "--schemafile",
                bencher_schema,
                files / "bencher-v1.json",
            ],
            ["xmllint", "--noout", "--schema", junit_schema, files / "junit.xml"],
        ]
        valid = all(subprocess.run(check, check=False).returncode == 0 for check in checks)
        whole = all(
            found and all(entry.keys() >= {"name", "unit", "value"} for entry in found) for found in lists
        )
        names = list(json.loads((files / "bencher-v1.json").read_text()))
        lab.report(valid and whole, f"the exports of {names} are accepted")
        series.append((names, [entry["name"] for found in lists for entry in found]))
    lab.report(
        series[0] == series[1] == series[2], "two builds of a program, and their gate, make one series"
    )


CHECKS = {
    "throughput": check_throughput,
    "tail": check_tail,
    "recalibration": check_recalibration,
    "noise": check_noise,
    "shards": check_shards,
    "resume": check_resume,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    common = Lab.options(None)
    stored = commands.add_parser("stored", parents=[common], add_help=False, help="separate runs")
    stored.add_argument("--only", action="append", choices=CHECKS, help="run this check alone; repeatable")
    exports = commands.add_parser("exports", parents=[common], add_help=False, help="the services' schemas")
    exports.add_argument("bencher_schema", type=Path, help="Bencher's v1/bmf.json")
    exports.add_argument("junit_schema", type=Path, help="junit-10.xsd of Jenkins's xUnit plugin")
    for name, target in paired.TARGETS.items():
        command = commands.add_parser(name, parents=[common], add_help=False, help=target.what)
        paired.add_options(command, target)
    options = parser.parse_args()
    lab = Lab.of(options)
    if options.command == "stored":
        for name in options.only or CHECKS:
            CHECKS[name](lab)
    elif options.command == "exports":
        check_exports(lab, options.bencher_schema, options.junit_schema)
    else:
        paired.measure(lab, options)
    sys.exit(1 if lab.failures else 0)


if __name__ == "__main__":
    main()
