#!/usr/bin/env python3
"""A client of bulkhead's socket. `client.py POOL TEXT` hands TEXT to one of the pool's workers.

For another daemon than the system's, set BULKHEAD_SOCKET.
"""

import json
import os
import socket
import sys
from typing import Any


class BulkheadError(Exception):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def call(method: str, **parameters: Any) -> Any:
    """A Varlink message is JSON that ends with a NUL."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ.get("BULKHEAD_SOCKET", "/run/bulkhead/bulkhead.sock"))
        connection.sendall(json.dumps({"method": f"io.bulkhead.{method}", "parameters": parameters}).encode() + b"\0")
        message = bytearray()
        while not message.endswith(b"\0"):
            if not (piece := connection.recv(65536)):
                raise ConnectionError("the daemon went away")
            message += piece
    reply = json.loads(message[:-1])
    if "error" in reply:
        raise BulkheadError(reply["error"], reply["parameters"]["message"])
    return reply["parameters"]


if __name__ == "__main__":
    answer = call("Call", pool=sys.argv[1], input=sys.argv[2])
    print(answer["output"], end="")
    sys.exit(answer["reason"] or answer["exit_code"])
