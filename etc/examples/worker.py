#!/usr/bin/env python3
"""A warm worker without a library. It answers each call with the SHA-256 of its input."""

import base64
import hashlib
import json
import sys

# Load models and open connections here, once. Print nothing but answers to stdout; stderr goes to the log.
for line in sys.stdin.buffer:
    request = json.loads(line)
    data = base64.b64decode(request["input_base64"]) if "input_base64" in request else request["input"].encode()
    print(json.dumps({"id": request["id"], "output": hashlib.sha256(data).hexdigest() + "\n"}), flush=True)
