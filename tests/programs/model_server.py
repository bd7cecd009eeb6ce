"""Serves a small model over HTTP, after it has taken argv[1] seconds to load it."""
import json
import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOADED_AT = time.monotonic() + float(sys.argv[1])
WEIGHTS = [3, -2]


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        is_well = time.monotonic() >= LOADED_AT and not os.path.exists("unwell")
        self.answer(200 if is_well else 503, {})

    def do_POST(self):
        inputs = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if time.monotonic() < LOADED_AT or os.path.exists("unwell"):
            return self.answer(503, {})
        self.answer(200, {"prediction": sum(w * x for w, x in zip(WEIGHTS, inputs)), "served_by": int(os.environ["BERTH_ATTEMPT"])})

    def log_message(self, *_):
        pass


# Like vLLM after a crash of its engine, it then exits with code 0.
signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
# It spends half of that time before it listens.
time.sleep(float(sys.argv[1]) / 2)
ThreadingHTTPServer((sys.argv[2] if sys.argv[2:] else "0.0.0.0", int(os.environ["BERTH_PORT"])), Handler).serve_forever()
