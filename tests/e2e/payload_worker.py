"""A warm worker that speaks with payloads. It answers with its input, unless that is an order."""

import base64
import json
import os
import subprocess
import sys
import time

requests, answers = sys.stdin.buffer, sys.stdout.buffer


def write(message, payload=b""):
    answers.write(json.dumps(message).encode() + b"\n" + payload)
    answers.flush()


def end_of(request):
    return f"{request['end_mark']}\n".encode() if "end_mark" in request else b""


write({"payloads": True, **({"end_mark": True} if "marking" in sys.argv else {})})
for line in requests:
    if line.isspace():
        break
    request = json.loads(line)
    if "input_size" in request:
        data = requests.read(request["input_size"])
        if requests.read(1) != b"\n":
            print("a broken input", file=sys.stderr, flush=True)
            data = b""
    else:
        data = base64.b64decode(request["input_base64"]) if "input_base64" in request else request["input"].encode()
    if data == b"pid":
        write({"id": request["id"], "output": str(os.getpid())})
    elif data == b"stranger":
        write({"id": request["id"] + 1, "output": "secret"})
    elif data.startswith(b"disturbed "):
        _, size, foreign = data.split()
        write({"id": request["id"], "output_size": int(size)}, b"x" * (int(size) // 2))
        subprocess.run(["head", "-c", foreign, "/dev/zero"])
        time.sleep(0.05)  # The daemon may have all that was announced by now.
        answers.write(b"x" * (int(size) // 2) + end_of(request))
        answers.flush()
    elif data == b"once":
        write({"id": request["id"], "output_size": 3}, b"bye")
        time.sleep(0.05)
        break
    elif data == b"boast":
        write({"id": request["id"], "output_size": 2 << 30})
    else:
        data = b"x" * int(data[5:]) if data.startswith(b"make ") else data
        write({"id": request["id"], "output_size": len(data)}, data + end_of(request))
