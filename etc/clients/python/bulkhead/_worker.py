"""The worker's side of a call."""

import os
import sys
import traceback
from collections.abc import Callable
from typing import BinaryIO

from ._connection import Message, from_json
from ._errors import BadInput
from ._payload import LONGEST_IN_JSON, Data, checked, to_base64, unpack

LONGEST_COMPLAINT = 4096

_present_call: int | None = None


def call_id() -> int | None:
    """In a worker, the id of the call that it is answering. The caller's error and the daemon's log show the same."""
    return _present_call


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


def _write_answer(answers: BinaryIO, call: int, exit_code: int, output: memoryview) -> None:
    start = f'{{"id":{call},"exit_code":{exit_code}'
    if len(output) <= LONGEST_IN_JSON:
        answers.write(f'{start},"output_base64":"{to_base64(output)}"}}\n'.encode())
    else:
        answers.write(f'{start},"output_size":{len(output)}}}\n'.encode())
        answers.write(output)
    answers.flush()


def serve(function: Callable[[bytes], Data]) -> None:
    """Answers each call with `function(input)`, and returns when the daemon retires this worker.

    The worker counts as ready from here on. An exception fails that call alone. What the function or its children print
    goes to the daemon's log.
    """
    global _present_call
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as answers:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout.flush()  # Only now, so that what was printed during the start goes to the log too.
        sys.stdout = sys.stderr
        os.write(answers.fileno(), b'{"payloads":true}\n')
        for line in requests:
            if line.isspace():
                continue
            request = from_json(line.decode().lstrip())[0]
            _present_call = request["id"]
            _write_answer(answers, request["id"], *_answer(function, _read_input(request, requests)))
            _present_call = None
