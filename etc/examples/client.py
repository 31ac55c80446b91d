#!/usr/bin/env python3
"""The socket without a library. `client.py POOL TEXT` hands TEXT to one of the pool's workers.

For another daemon than the system's, set BULKHEAD_SOCKET.
"""

import json
import os
import socket
import sys

# A Varlink message is JSON that ends with a NUL.
request = {"method": "io.bulkhead.Call", "parameters": {"pool": sys.argv[1], "input": sys.argv[2]}}
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(os.environ.get("BULKHEAD_SOCKET", "/run/bulkhead/bulkhead.sock"))
    connection.sendall(json.dumps(request).encode() + b"\0")
    message = bytearray()
    while not message.endswith(b"\0"):
        if not (piece := connection.recv(65536)):
            sys.exit("the daemon went away")
        message += piece

reply = json.loads(message[:-1])
answer = reply["parameters"]
if "error" in reply:
    sys.exit(answer["message"])
print(answer["output"], end="")
sys.exit(answer["reason"] or answer["exit_code"])
