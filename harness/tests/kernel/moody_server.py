"""A server for the tests: moody_server.py PORT BEHAVIOUR. It prints what it was asked, once."""

import itertools
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

behaviour = sys.argv[2]
numbers = itertools.count()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        number, body = next(numbers), self.rfile.read(int(self.headers["Content-Length"] or 0))
        if number == 0:
            print(self.command, self.path, self.headers["X-Who"], body.decode(), flush=True)
        if behaviour == "dies" and number == 20:
            print("out of luck", flush=True)
            os._exit(9)
        if behaviour == "hangs" and number % 10 == 9:
            time.sleep(600)
        if behaviour == "drops" and number % 4 == 3:
            self.close_connection = True
            return
        end = time.thread_time() + 0.002
        while time.thread_time() < end:
            pass
        fails = {"503": True, "turns": number > 0, "flaky": number % 4 == 3}.get(behaviour, False)
        self.send_response(503 if fails else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


if behaviour == "late":
    time.sleep(1.5)
ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
