#!/usr/bin/env python3
"""Starts five real programs under CPU limits, checks the cause that `inspect` names for each, carries
out its first remedy, and compares throughput and p99 before and after. Takes about two minutes.

Needs what `throttlelab run` needs, 2 or more CPUs, NumPy, threadpoolctl, nginx and wrk.
Usage: scripts/check_inspect.py [THROTTLELAB]
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Each program logs when an operation ended and how long it took.
LOOP = """import os, sys, time
log = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
count = int(sys.argv[2])
def loop(work, pause=0):
    while True:
        start = time.monotonic()
        work()
        end = time.monotonic()
        os.write(log, f"{end} {end - start}\\n".encode())
        if pause: time.sleep(pause)
def add(): sum(range(100_000))
"""
WORKERS = """for _ in range(count - 1):
    if os.fork() == 0: break
loop(add)"""
THREADS = """import threading
gate = threading.Event()
for _ in range(count - 1): threading.Thread(target=lambda: gate.wait() and loop(add)).start()
gate.set()
loop(add)"""
# OpenBLAS caps its variable at the CPUs, so the pool of a wide node takes threadpoolctl.
NUMPY = """import numpy, threadpoolctl
if "OPENBLAS_NUM_THREADS" not in os.environ: threadpoolctl.threadpool_limits(count)
matrix = numpy.ones((256, 256))
loop(lambda: matrix @ matrix)"""
LIGHT = "loop(add, 0.01)"
NGINX = """daemon off; worker_processes COUNT; pid nginx.pid; error_log stderr;
events {}
http { access_log off; server { listen 127.0.0.1:PORT reuseport; return 200 "ok"; } }
"""
SETTLING_S = 2
WINDOW_S = 6
# How much worse a figure may be before it counts as a loss, and how much better for a gain.
THROUGHPUT_NOISE = 0.1
P99_NOISE = 0.25


@dataclass(frozen=True)
class Setup:
    limit: str
    count: int
    environment: tuple[str, ...] = ()


@dataclass
class Case:
    name: str
    setup: Setup
    cause: str
    # Python source, or none for nginx.
    source: str | None


@dataclass
class Speed:
    throughput: float
    p99_ms: float


def python_program(source: str, count: int, scratch: Path) -> tuple[list[str], Callable[[], Speed]]:
    log = scratch / "operations"

    def measure() -> Speed:
        start = time.monotonic()
        time.sleep(WINDOW_S)
        rows = [[float(word) for word in line.split()] for line in log.read_text().splitlines()[:-1]]
        took = sorted(seconds for end, seconds in rows if start <= end < start + WINDOW_S)
        if not took:
            return Speed(0, WINDOW_S * 1e3)
        return Speed(len(took) / WINDOW_S, took[int(0.99 * len(took))] * 1e3)

    return [sys.executable, "-c", LOOP + source, str(log), str(count)], measure


def nginx_program(count: int, scratch: Path) -> tuple[list[str], Callable[[], Speed]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (scratch / "nginx.conf").write_text(NGINX.replace("PORT", str(port)).replace("COUNT", str(count)))

    def measure() -> Speed:
        wrk = ["wrk", "-t1", "-c100", f"-d{WINDOW_S}s", "--timeout", "10s", "--latency"]
        text = subprocess.check_output([*wrk, f"http://127.0.0.1:{port}/"], text=True)
        rate = re.search(r"Requests/sec:\s+(\S+)", text)
        p99 = re.search(r"99%\s+([\d.]+)(us|ms|s)", text)
        if not rate or not p99 or "Non-2xx" in text:
            sys.exit(f"wrk failed:\n{text}")
        return Speed(float(rate[1]), float(p99[1]) * {"us": 1e-3, "ms": 1, "s": 1e3}[p99[2]])

    return ["nginx", "-p", str(scratch), "-c", "nginx.conf", "-e", "stderr"], measure


def wait_for_pid(path: Path, run: subprocess.Popen[bytes]) -> str:
    while not (path.exists() and path.read_text().endswith("\n")):
        if run.poll() is not None:
            sys.exit(f"`run` ended with {run.returncode} before it started the program")
        time.sleep(0.05)
    return path.read_text().strip()


def observe(program: str, case: Case, setup: Setup) -> tuple[dict[str, Any], Speed]:
    """`run` makes the group, and removes it when it is stopped."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if case.source is None:
            command, measure = nginx_program(setup.count, scratch)
        else:
            command, measure = python_program(case.source, setup.count, scratch)
        pid_file = scratch / "pid"
        announced = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(pid_file), "env", *setup.environment]
        settings = ["--set", f"limit={setup.limit}", "--set", "duration=60s", "--out", str(scratch / "out")]
        arguments = [program, "run", "--no-recording", *settings, "--", *announced, *command]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            try:
                pid = wait_for_pid(pid_file, run)
                time.sleep(SETTLING_S)
                watch = [program, "inspect", pid, "--json", "--duration", f"{WINDOW_S}s"]
                with subprocess.Popen(watch, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as inspect:
                    speed = measure()
                    return json.loads(inspect.communicate()[0]), speed
            finally:
                run.terminate()


def carry_out(remedy: dict[str, Any], setup: Setup) -> Setup:
    if remedy["action"] == "raise_limit":
        return Setup(str(remedy["limit_cores"]), setup.count)
    if remedy["action"] != "set":
        sys.exit(f"{remedy} is for a busy node: run this on a quiet one")
    if remedy["place"] == "environment":
        return Setup(setup.limit, setup.count, (f"{remedy['setting']}={remedy['value']}",))
    return Setup(setup.limit, remedy["value"])


def check(program: str, case: Case) -> bool:
    found, before = observe(program, case, case.setup)
    right: bool = found["cause"] == case.cause
    shares = {
        key: "?" if found[key] is None else f"{found[key]:.0%}" for key in ["throttled_periods", "time_lost"]
    }
    print(
        f"{'ok  ' if right else 'FAIL'} {case.name} at {case.setup.limit}: {found['cause']}; "
        f"{shares['throttled_periods']} of periods throttled, {shares['time_lost']} of the time lost; "
        f"{before.throughput:.0f} a second, p99 {before.p99_ms:.1f} ms",
        flush=True,
    )
    remedy = found["first_remedy"]
    if remedy is None:
        return right and not found["matters"]
    _, after = observe(program, case, carry_out(remedy, case.setup))
    slower = after.throughput < (1 - THROUGHPUT_NOISE) * before.throughput
    faster = after.throughput > (1 + THROUGHPUT_NOISE) * before.throughput
    later = after.p99_ms > (1 + P99_NOISE) * before.p99_ms
    sooner = after.p99_ms < (1 - P99_NOISE) * before.p99_ms
    helps = (faster or sooner) and not (slower or later)
    print(
        f"{'ok  ' if helps else 'FAIL'}   {found['remedy']} "
        f"Then {after.throughput:.0f} a second, p99 {after.p99_ms:.1f} ms",
        flush=True,
    )
    return right and helps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", default="target/release/throttlelab")
    program = os.path.abspath(parser.parse_args().program)
    cases = [
        Case("8 CPython workers", Setup("1", 8), "too_many_workers", WORKERS),
        Case("NumPy with a pool of 16", Setup("1", 16), "parallel_threads", NUMPY),
        Case("nginx with 32 workers", Setup("100m", 32), "sub_core_limit", None),
        Case("40 CPython threads", Setup("1", 40), "harmless", THREADS),
        Case("A light program", Setup("1", 1), "not_throttled", LIGHT),
    ]
    outcomes = [check(program, case) for case in cases]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
