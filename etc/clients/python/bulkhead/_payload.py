"""How inputs and outputs travel: small ones within JSON, and the others as raw bytes behind it."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable

from ._connection import Connection, Message, Waiter
from ._errors import Error
from ._steps import Steps

Data = bytes | bytearray | memoryview | str

LONGEST = 1 << 30
LONGEST_IN_JSON = 6 << 10  # The outputs of the longest map then fit its reply.
LONGEST_TOTAL_IN_JSON = 16 << 20
MOST_INPUTS = 10_000


def checked(name: str, data: Data) -> memoryview:
    if isinstance(data, bytes) and len(data) <= LONGEST:
        return memoryview(data)
    if not isinstance(data, (bytes, bytearray, memoryview, str)):
        raise TypeError(f"an {name} must be bytes or str, not {type(data).__name__}")
    view = memoryview(data.encode() if isinstance(data, str) else data)
    if view.nbytes > LONGEST:
        raise Error(f"an {name} of {view.nbytes:,} bytes is past the limit of {LONGEST >> 30} GiB")
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def to_base64(view: memoryview) -> str:
    return b2a_base64(view, newline=False).decode()


def unpack(name: str, message: Message) -> bytes:
    encoded = message.get(f"{name}_base64")
    if encoded is not None:
        return a2b_base64(encoded)
    text: str = message.get(name) or ""
    return text.encode()


class Payloads:
    """The inputs and outputs of one request."""

    def __init__(self, inputs: Iterable[Data]) -> None:
        self._inputs: dict[int, memoryview] = {}
        self._outputs: dict[int, bytes] = {}
        packed: list[str] = []
        room = LONGEST_TOTAL_IN_JSON
        for index, data in enumerate(inputs):
            if index == MOST_INPUTS:
                raise Error(f"a map takes at most {MOST_INPUTS:,} inputs")
            view = checked("input", data)
            if len(view) <= min(LONGEST_IN_JSON, room):
                packed.append(to_base64(view))
                room -= len(view)
            else:
                packed.append("")
                self._inputs[index] = view
        self.parameters: Message = {"inputs_base64": packed, "payloads": True}
        if self._inputs:
            self.parameters["sizes"] = [len(self._inputs.get(index, b"")) for index in range(len(packed))]

    def transfer(self, order: Message, connection: Connection, wait: Waiter) -> Steps[None]:
        """Does what a reply asks for that is not the last."""
        if order["send"] is not None:
            yield from connection.send(self._inputs[order["send"]], wait, was_sent=True)
        else:
            self._outputs[order["receive"]] = yield from connection.receive_bytes(order["size"], wait)

    def output_of(self, index: int, result: Message) -> bytes:
        """A payload that its result does not vouch for was cut short."""
        return unpack("output", result) if result["output_size"] is None else self._outputs[index]
