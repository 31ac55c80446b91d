"""A warm worker that misbehaves as its input says."""

import json
import os
import subprocess
import sys
import time


def answer(text, **more):
    print(json.dumps({"output": text, **more}), flush=True)


def objects():
    """Like a streaming parser, it does not wait for the newline."""
    global reads
    text = b""
    while more := os.read(0, 4096):
        reads = reads + 1 if text else 1
        text += more
        if text.rstrip().endswith(b"}"):
            yield text
            text = b""


reads = 0  # That the present request took.
if "reopening" in sys.argv:
    os.dup2(os.open("/dev/stdout", os.O_WRONLY), 1)

for line in objects() if "streaming" in sys.argv else sys.stdin:
    request = json.loads(line)
    if "input_base64" in request:
        print(json.dumps({"output_base64": request["input_base64"]}), flush=True)
        continue
    verb, _, rest = request["input"].partition(" ")
    if verb == "pid":
        answer(str(os.getpid()))
    elif verb == "id":
        answer(str(request["id"]))
    elif verb == "reads":
        answer(str(reads))
    elif verb == "version":
        answer(os.environ["VERSION"])
    elif verb == "shell":
        done = subprocess.run(rest, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
        answer(done.stdout, exit_code=done.returncode)
    elif verb == "crash":
        os._exit(3)
    elif verb == "chatter":
        print("Loading the model...", flush=True)
    elif verb == "twice":
        os.write(1, b'{"output": "one"}\n{"output": "two"}\n')
    elif verb == "late":
        answer("first")
        time.sleep(float(rest))
        answer("secret")
    elif verb == "pieces":
        for piece in (json.dumps({"output": rest}), "\n"):
            os.write(1, piece.encode())
    elif verb == "stutter":
        for _ in range(2):
            os.write(1, b'{"output": "secret"}')
            os.write(1, b"\n")
            time.sleep(float(rest))
    elif verb == "named":
        answer("named", id=request["id"] if rest == "rightly" else int(rest))
    elif verb == "huge":
        answer("x" * (5 << 20))
    else:
        answer(request["input"])
