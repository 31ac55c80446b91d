"""What the workers' benchmarks run. `functions.py NAME [SECONDS]` serves one of them, after a start of that length."""

import hashlib
import io
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import bulkhead


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def echo(data: bytes) -> bytes:
    return data


def nap(data: bytes) -> bytes:
    time.sleep(0.01)
    return data


def thumbnail(photo: bytes) -> bytes:
    from PIL import Image  # The other workers need not pay for it.

    output = io.BytesIO()
    with Image.open(io.BytesIO(photo)) as image:
        image.thumbnail((256, 256))
        image.save(output, "JPEG")
    return output.getvalue()


def application(request: dict[str, Any], respond: Callable[..., object]) -> Iterable[bytes]:
    """`digest`, for gunicorn."""
    output = digest(request["wsgi.input"].read())
    respond("200 OK", [("Content-Length", str(len(output)))])
    return [output]


if __name__ == "__main__":
    time.sleep(sum(map(float, sys.argv[2:])))
    bulkhead.serve(globals()[sys.argv[1]])
