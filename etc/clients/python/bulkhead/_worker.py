"""The worker's side of a call."""

import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from typing import BinaryIO, NoReturn

from ._connection import Message, from_json
from ._errors import BadInput
from ._payload import LONGEST_IN_JSON, Data, checked, to_base64, unpack

LONGEST_COMPLAINT = 4096

_present_call: int | None = None


def call_id() -> int | None:
    """In a worker, the id of the call that it is answering. The caller's error and the daemon's log show the same."""
    return _present_call


def _open_pipes() -> tuple[BinaryIO, BinaryIO]:
    """The daemon's private pipes. Behind a wrapper that hides those, as ssh does, copies of stdin and stdout."""
    with contextlib.suppress(KeyError, OSError):
        folder = os.environ.pop("BULKHEAD_PIPES")
        requests, answers = (f"{folder}/{os.fstat(descriptor).st_ino}" for descriptor in (0, 1))
        if os.path.exists(answers):
            return open(requests, "rb"), open(os.open(answers, os.O_WRONLY), "wb", buffering=0)
    return open(os.dup(0), "rb"), open(os.dup(1), "wb", buffering=0)


def _point_at_nothing(descriptor: int, inheritable: bool) -> None:
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), descriptor, inheritable)


def _disconnect_child(*pipes: BinaryIO) -> None:
    for pipe in pipes:
        if not pipe.closed:
            _point_at_nothing(pipe.fileno(), inheritable=False)


def _end_child(exit_code: int) -> NoReturn:
    """A child that the function forked has returned from it or raised. Only its parent answers."""
    try:
        sys.stderr.flush()
    finally:
        os._exit(exit_code)


def _read_input(request: Message, requests: BinaryIO) -> bytes | None:
    """None if its caller broke off."""
    if "input_size" not in request:
        return unpack("input", request)
    data = requests.read(request["input_size"])
    return data if requests.read(1) == b"\n" else None


def _failure(exit_code: int, complaint: str) -> tuple[int, memoryview]:
    return exit_code, memoryview(complaint[:LONGEST_COMPLAINT].encode(errors="replace"))


def _answer(function: Callable[[bytes], Data], data: bytes | None) -> tuple[int, memoryview]:
    if data is None:
        return _failure(os.EX_DATAERR, "the input was cut short")
    try:
        return 0, checked("output", function(data))
    except BadInput as error:
        return _failure(os.EX_DATAERR, str(error))
    except Exception as error:
        traceback.print_exc()
        return _failure(1, f"{type(error).__name__}: {error}")


def _write(answers: BinaryIO, data: bytes | memoryview) -> None:
    """Without a buffer, which a forked child would inherit and flush."""
    while (count := answers.write(data)) < len(data):
        data = memoryview(data)[count:]


def _write_answer(answers: BinaryIO, request: Message, exit_code: int, output: memoryview) -> None:
    start = f'{{"id":{request["id"]},"exit_code":{exit_code}'
    if len(output) <= LONGEST_IN_JSON:
        _write(answers, f'{start},"output_base64":"{to_base64(output)}"}}\n'.encode())
        return
    _write(answers, f'{start},"output_size":{len(output)}}}\n'.encode())
    _write(answers, output)
    if "end_mark" in request:
        _write(answers, f"{request['end_mark']}\n".encode())


def serve(function: Callable[[bytes], Data]) -> None:
    """Answers each call with `function(input)`, and returns when the daemon retires this worker.

    The worker counts as ready from here on. An exception fails that call alone. What the worker or its children print
    goes to the daemon's log. A child that the function forks exits when it leaves the function.
    """
    global _present_call
    worker = os.getpid()
    requests, answers = _open_pipes()
    os.register_at_fork(after_in_child=lambda: _disconnect_child(requests, answers))
    with requests, answers:
        _write(answers, b'{"payloads":true,"end_mark":true}\n')
        _point_at_nothing(0, inheritable=True)
        os.dup2(2, 1)
        sys.stdout.flush()  # Only now, so that what was printed during the start goes to the log too.
        sys.stdout = sys.stderr
        for line in requests:
            if line.isspace():
                continue
            request = from_json(line.decode().lstrip())[0]
            _present_call = request["id"]
            exit_code, output = _answer(function, _read_input(request, requests))
            if os.getpid() != worker:
                _end_child(exit_code)
            _write_answer(answers, request, exit_code, output)
            del output  # An idle worker would keep it in memory.
            _present_call = None
