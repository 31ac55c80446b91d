"""The worker's side of a call."""

import json
import os
import sys
import traceback
from collections.abc import Callable

from ._connection import Message, to_json
from ._errors import BadInput
from ._payload import Data, pack, unpack

LONGEST_COMPLAINT = 4096


def _failure(exit_code: int, complaint: str) -> Message:
    return {"exit_code": exit_code, **pack("output", complaint[:LONGEST_COMPLAINT].encode(errors="replace"))}


def _answer(function: Callable[[bytes], Data], request: Message) -> Message:
    try:
        return pack("output", function(unpack("input", request)))
    except BadInput as error:
        return _failure(os.EX_DATAERR, str(error))
    except Exception as error:
        traceback.print_exc()
        return _failure(1, f"{type(error).__name__}: {error}")


def serve(function: Callable[[bytes], Data]) -> None:
    """Answers each call with `function(input)`, and returns when the daemon retires this worker.

    An exception fails that call alone. What the function or its children print goes to the daemon's log.
    """
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as answers:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout.flush()  # Only now, so that what was printed during the start goes to the log too.
        sys.stdout = sys.stderr
        for line in requests:
            if not line.isspace():
                answers.write((to_json(_answer(function, json.loads(line.decode()))) + "\n").encode())
                answers.flush()
