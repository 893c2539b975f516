#!/usr/bin/env python3
"""Starts five real programs under CPU limits and checks the cause that `inspect` names for each.

Needs what `throttlelab run` needs, 2 or more CPUs, NumPy, threadpoolctl, nginx and wrk.
Usage: scripts/check_inspect.py [THROTTLELAB]
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

SPIN = "def spin():\n    while True: pass\n"
WORKERS = SPIN + "import os\nfor _ in range(3): os.fork()\nspin()"
THREADS = SPIN + (
    "import threading\n"
    "gate = threading.Event()\n"
    "for _ in range(39): threading.Thread(target=lambda: gate.wait() and spin()).start()\n"
    "gate.set()\n"
    "spin()"
)
NUMPY = (
    "import numpy, threadpoolctl\n"
    "threadpoolctl.threadpool_limits(16)\n"
    "matrix = numpy.ones((256, 256))\n"
    "while True: matrix @ matrix"
)
LIGHT = "import time\nwhile True: sum(range(100_000)); time.sleep(0.01)"
NGINX = """daemon off; worker_processes 32; pid nginx.pid; error_log stderr;
events {}
http { access_log off; server { listen 127.0.0.1:PORT reuseport; return 200 "ok"; } }
"""
SETTLING_S = 2


@dataclass
class Case:
    name: str
    limit: str
    command: list[str]
    cause: str
    load: list[str] = field(default_factory=list)


def cases(scratch: Path) -> list[Case]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (scratch / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
    nginx = ["nginx", "-p", str(scratch), "-c", "nginx.conf", "-e", "stderr"]
    wrk = ["wrk", "-t1", "-c100", "-d60s", f"http://127.0.0.1:{port}/"]
    python = [sys.executable, "-c"]
    return [
        Case("8 CPython workers", "1", [*python, WORKERS], "too_many_workers"),
        Case("NumPy with a pool of 16", "1", [*python, NUMPY], "parallel_threads"),
        Case("nginx with 32 workers", "100m", nginx, "sub_core_limit", wrk),
        Case("40 CPython threads", "1", [*python, THREADS], "harmless"),
        Case("A light program", "1", [*python, LIGHT], "not_throttled"),
    ]


def wait_for_pid(path: Path, run: subprocess.Popen[bytes]) -> str:
    while not (path.exists() and path.read_text().endswith("\n")):
        if run.poll() is not None:
            sys.exit(f"`run` ended with {run.returncode} before it started the program")
        time.sleep(0.05)
    return path.read_text().strip()


def check(program: str, case: Case, scratch: Path) -> bool:
    """`run` makes the group, and removes it when it is stopped."""
    pid_file = scratch / f"{case.cause}.pid"
    announced = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(pid_file), *case.command]
    settings = ["--set", f"limit={case.limit}", "--set", "duration=60s"]
    arguments = [program, "run", *settings, "--out", str(scratch / case.cause), "--", *announced]
    started = [subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)]
    try:
        pid = wait_for_pid(pid_file, started[0])
        time.sleep(SETTLING_S)
        if case.load:
            started.append(subprocess.Popen(case.load, stdout=subprocess.DEVNULL))
        inspected = subprocess.run([program, "inspect", pid, "--json"], capture_output=True, check=True)
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()
    found = json.loads(inspected.stdout)
    right: bool = found["cause"] == case.cause
    units = found["units"]
    print(
        f"{'ok  ' if right else 'FAIL'} {case.name} at {case.limit}: {found['cause']}; "
        f"{found['throttled_periods']:.0%} of periods throttled, {found['time_lost']:.1%} of the time lost; "
        f"{units['busy_processes']} busy processes, {units['busy_threads']} busy threads, "
        f"{units['peak_process_cores']:.1f} CPUs at once in one process"
    )
    return right


def main() -> int:
    program = os.path.abspath(sys.argv[1] if len(sys.argv) > 1 else "target/release/throttlelab")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        outcomes = [check(program, case, scratch) for case in cases(scratch)]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
