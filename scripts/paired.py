"""The figures of `run --against`, for check_gate.py."""

import argparse
import gzip
import hashlib
import json
import math
import platform
import random
import shlex
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import Lab, settings

Result = dict[str, Any]
REGRESSED, INCONCLUSIVE = 1, 4
SECONDS = 0.2
# A program's work in these units is its percentage of the base's.
WHOLE = 100

# One chain of dependent operations, whose speed hardly depends on caches or on other guests.
LOOP = """
#include <stdlib.h>
int main(int count, char **words) {
    unsigned long state = count;
    for (long left = atol(words[1]); left > 0; left--) state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9;
    return state == 42;
}
"""
# Busy from the start, and then a third of the time, so that even a quick gate meets it.
NEIGHBOUR = """
import random, time
while True:
    end = time.monotonic() + random.expovariate(2)
    while time.monotonic() < end: pass
    time.sleep(random.expovariate(1))
"""
SERVER = """
import hashlib, http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", int(sys.argv[2]))
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def least_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.monotonic()
        work()
        return time.monotonic() - start

    return min(once() for _ in range(5))


@dataclass
class Program:
    """A program of about 0.2 s, whose work can be set to the percent."""

    kind: str
    folder: Path
    unit: int = 0

    def __post_init__(self) -> None:
        if self.kind == "loop":
            subprocess.run(
                ["cc", "-O2", "-xc", "-", "-o", self.folder / "loop"], input=LOOP, text=True, check=True
            )
        self.unit = 500_000 if self.kind == "loop" else 20_000
        command = self.command(WHOLE)
        self.unit = round(self.unit * SECONDS / least_seconds(lambda: subprocess.run(command, check=True)))

    def command(self, work: int) -> list[str]:
        if self.kind == "loop":
            return [str(self.folder / "loop"), str(self.unit * work)]
        archive = self.folder / f"{self.unit}-{work}.gz"
        if not archive.exists():
            words = random.Random(1).choices([str(number**3) for number in range(2000)], k=self.unit)
            archive.write_bytes(gzip.compress(" ".join(words).encode()) * work)
        return ["gzip", "--test", str(archive)]


@dataclass
class Comparisons:
    """Takes one comparison at a time, at a limit and with a seed of its own."""

    lab: Lab
    program: Program

    def gate(self, limit: str, seed: int, budget: str, *arguments: str) -> Result:
        start = time.monotonic()
        options = ["--threshold", "1%", "--budget", budget, "--seed", str(seed), *settings(limit=limit)]
        done = self.lab.call("run", "--json", "--out", self.lab.folder(), *options, *arguments)
        seconds, found = time.monotonic() - start, json.loads(done.stdout)
        changes = {
            row["metric"]: [row["change"], *(end / row["base"] for end in row["interval"])]
            for row in found["rows"]
            if row["metric"] in ("elapsed", "cpu_per_operation") and row["interval"]
        }
        counts = {name: found["pairs"][0][name] for name in ("pairs", "discarded")}
        return {"exit": done.returncode, "seconds": seconds, **counts, "changes": changes}

    def of_program(self, limit: str, seed: int, work: int) -> Result:
        base = "command=" + json.dumps(self.program.command(WHOLE))
        return self.gate(limit, seed, "30s", "--against", base, "--", *self.program.command(work))

    def beside_a_neighbour(self, limit: str, seed: int) -> Result:
        with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as neighbour:
            try:
                return self.of_program(limit, seed, WHOLE)
            finally:
                neighbour.kill()

    def of_server(self, limit: str, seed: int) -> Result:
        """Hashing takes 5 ms of a request and grows by 5%; the whole request grows by a little less."""
        rounds = 10_000 * 0.005 / least_seconds(lambda: hashlib.pbkdf2_hmac("sha256", b"a", b"b", 10_000))
        script = self.lab.scratch / "server.py"
        script.write_text(SERVER)
        load = settings(
            url="http://127.0.0.1:{port}/", arrivals="poisson", rate=50, work=round(1.05 * rounds)
        )

        server = ["--", sys.executable, str(script), "{port}", "{work}"]
        return self.gate(limit, seed, "120s", *load, "--against", f"work={round(rounds)}", *server)

    def beside_hyperfine(self, limit: str, seed: int) -> Result:
        """hyperfine gets the wall time that the gate took, in one group with the same limit."""
        ours, export = self.of_program(limit, seed, WHOLE + 2), self.lab.scratch / "hyperfine.json"
        each = SECONDS / (1 if limit == "max" else min(1, int(limit.removesuffix("m")) / 1000))
        runs = max(2, math.ceil(ours["seconds"] / each / 2))
        commands = [shlex.join(self.program.command(work)) for work in (WHOLE, WHOLE + 2)]
        hyperfine = ["hyperfine", "-N", "--runs", str(runs), "--export-json", str(export), *commands]
        self.lab.run(
            "--no-recording", *settings(limit=limit, repetitions=1, timeout="120s"), "--", *hyperfine
        )
        base, new = json.loads(export.read_text())["results"]
        theirs = {
            "elapsed": new["mean"] / base["mean"] - 1,
            "cpu_per_operation": (new["user"] + new["system"]) / (base["user"] + base["system"]) - 1,
        }
        return {**ours, "hyperfine": theirs, "hyperfine_runs": runs}


Verdicts = list[tuple[bool, str]]


def exits(results: list[Result]) -> tuple[int, int, str]:
    codes, seconds = Counter(result["exit"] for result in results), [result["seconds"] for result in results]
    text = (
        f"{codes[REGRESSED]} regressions and {codes[INCONCLUSIVE]} inconclusive of {len(results)}, "
        f"in a median of {statistics.median(seconds):.1f} s and at most {max(seconds):.1f} s"
    )
    return codes[REGRESSED], codes[INCONCLUSIVE], text


def caught(share: float) -> Callable[[list[Result]], Verdicts]:
    def judge(results: list[Result]) -> Verdicts:
        regressed, _, text = exits(results)
        return [(regressed >= share * len(results), text)]

    return judge


def rarely_alarmed(results: list[Result]) -> Verdicts:
    regressed, inconclusive, text = exits(results)
    return [(40 * regressed <= len(results) and 10 * inconclusive <= len(results), text)]


def never_alarmed(results: list[Result]) -> Verdicts:
    regressed, _, text = exits(results)
    return [(regressed == 0, text)]


def quickly_decided(results: list[Result]) -> Verdicts:
    return [(all(each["exit"] == REGRESSED and each["seconds"] < 10 for each in results), exits(results)[2])]


def narrower(results: list[Result]) -> Verdicts:
    """A comparison that gave no interval does not hold the truth, which is 2%."""
    verdicts = []
    for metric in ("elapsed", "cpu_per_operation"):
        ours = [result["changes"][metric] for result in results if metric in result["changes"]]
        if len(ours) < 2:
            verdicts.append((False, f"{metric}: too few comparisons for a scatter"))
            continue
        changes, theirs = [each[0] for each in ours], [result["hyperfine"][metric] for result in results]
        held = sum(low <= 0.02 <= high for _, low, high in ours)
        scatter, their_scatter = statistics.stdev(changes), statistics.stdev(theirs)
        text = (
            f"{metric}: {statistics.mean(changes):+.2%} with a standard deviation of {scatter:.2%}, "
            f"hyperfine {statistics.mean(theirs):+.2%} and {their_scatter:.2%}; "
            f"the interval held 2% in {held} of {len(results)}"
        )
        verdicts.append((2 * scatter <= their_scatter and held >= 0.9 * len(results), text))
    return verdicts


@dataclass
class Target:
    what: str
    count: int
    take: Callable[[Comparisons, str, int], Result]
    judge: Callable[[list[Result]], Verdicts]


def with_work(work: int) -> Callable[[Comparisons, str, int], Result]:
    return lambda comparisons, limit, seed: comparisons.of_program(limit, seed, work)


TARGETS = {
    "more-work": Target("2 percent more work", 20, with_work(WHOLE + 2), caught(0.95)),
    "same": Target("the same program", 40, with_work(WHOLE), rarely_alarmed),
    "interval": Target("the scatter beside hyperfine's", 20, Comparisons.beside_hyperfine, narrower),
    "neighbour": Target("a neighbour that comes and goes", 20, Comparisons.beside_a_neighbour, never_alarmed),
    "server": Target("requests that cost 5 percent more", 10, Comparisons.of_server, caught(0.9)),
    "large": Target("20 percent more work", 10, with_work(WHOLE + 20), quickly_decided),
}


def add_options(parser: argparse.ArgumentParser, target: Target) -> None:
    parser.add_argument("--count", type=int, default=target.count, help="comparisons at each limit")
    parser.add_argument("--limit", action="append", help="max or millicores; repeatable [max and 400m]")
    parser.add_argument("--subject", choices=["loop", "gzip"], default="loop", help="the program to gate")
    parser.add_argument("--log", type=Path, help="append each result here; those already in it count too")


def measure(lab: Lab, options: argparse.Namespace) -> None:
    """The limits take turns. However it ends, the comparisons that finished are reported."""
    target, limits = TARGETS[options.command], options.limit or ["max", "400m"]
    log: Path = options.log or lab.scratch / "results.jsonl"
    case = {"figure": options.command, "subject": options.subject, "kernel": platform.release()}
    log.touch()
    logged = [json.loads(line) for line in log.read_text().splitlines()]
    results = {
        limit: [each for each in logged if each.items() >= {**case, "limit": limit}.items()]
        for limit in limits
    }
    comparisons, seeds = Comparisons(lab, Program(options.subject, lab.scratch)), random.Random()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for number in range(options.count):
            for limit in (limit for limit in limits if len(results[limit]) <= number):
                seed = seeds.getrandbits(32)
                result = {**case, "limit": limit, "seed": seed, **target.take(comparisons, limit, seed)}
                results[limit].append(result)
                with log.open("a") as file:
                    print(json.dumps(result), file=file)
                print(
                    f"{number + 1} at {limit}: exit {result['exit']} after {result['pairs']} pairs, {result['seconds']:.1f} s",
                    flush=True,
                )
    except KeyboardInterrupt:
        lab.report(False, "cut short")
    finally:
        for limit, found in results.items():
            for passed, text in target.judge(found) if found else []:
                lab.report(passed, f"{target.what}, limit {limit}, Linux {case['kernel']}: {text}")
