"""How inputs and results travel, between caller and daemon and between daemon and worker."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable

from ._connection import Message
from ._errors import Error

Data = bytes | bytearray | memoryview | str

LONGEST = 4 << 20
LONGEST_TOTAL = 29 << 20  # In base64, it fits a message of 40 MiB.
MOST_INPUTS = 10_000


def _checked(name: str, data: Data) -> memoryview:
    if not isinstance(data, (bytes, bytearray, memoryview, str)):
        raise TypeError(f"an {name} must be bytes or str, not {type(data).__name__}")
    view = memoryview(data.encode() if isinstance(data, str) else data)
    if view.nbytes > LONGEST:
        raise Error(f"an {name} of {view.nbytes:,} bytes is past the limit of {LONGEST >> 20} MiB")
    return view


def _base64(view: memoryview) -> str:
    return b2a_base64(view, newline=False).decode()


def pack(name: str, data: Data) -> Message:
    return {f"{name}_base64": _base64(_checked(name, data))}


def pack_inputs(inputs: Iterable[Data]) -> Message:
    if isinstance(inputs, (bytes, str)):
        raise TypeError("map takes a list of inputs; use call for one")
    packed: list[str] = []
    total = 0
    for data in inputs:
        view = _checked("input", data)
        total += view.nbytes
        if total > LONGEST_TOTAL or len(packed) == MOST_INPUTS:
            raise Error(f"a map takes at most {MOST_INPUTS:,} inputs, of {LONGEST_TOTAL >> 20} MiB together")
        packed.append(_base64(view))
    return {"inputs_base64": packed}


def unpack(name: str, message: Message) -> bytes:
    encoded = message.get(f"{name}_base64")
    if encoded is not None:
        return a2b_base64(encoded)
    text: str = message.get(name) or ""
    return text.encode()
