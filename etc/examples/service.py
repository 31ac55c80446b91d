#!/usr/bin/env python3
"""A web service whose /fast keeps answering while the backend of /slow hangs. `service.py PORT` starts it."""

import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from client import BulkheadError, call


def answer(path: str) -> tuple[HTTPStatus, str]:
    if path == "/slow":
        reply = call("Run", pool="slow", argv=["sleep", "3600"])  # It stands for a backend that hangs.
        job, output = reply["job"], reply["stdout"]
    else:
        job = call("Call", pool="fast", input=path)
        output = job["output"]
    if job["exit_code"] == 0:
        return HTTPStatus.OK, output
    return HTTPStatus.GATEWAY_TIMEOUT if job["outcome"] == "timed_out" else HTTPStatus.BAD_GATEWAY, job["outcome"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            status, text = answer(self.path)
        except BulkheadError as error:  # A full queue rejects at once, so no thread piles up here.
            status, text = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
