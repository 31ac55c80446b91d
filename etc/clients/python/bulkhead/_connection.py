"""One Varlink connection: JSON messages, each ended by a NUL."""

import contextlib
import io
import json
import os
import select
import socket
import struct
from collections.abc import Callable
from typing import Any

from ._errors import Unavailable
from ._process import this_process
from ._steps import Steps, is_ready

Message = dict[str, Any]
# Waits until the descriptor is ready for the event.
Waiter = Callable[[int, int], Steps[None]]
# Passes the payload that a reply asks for or announces.
Transfer = Callable[[Message, "Connection", Waiter], Steps[None]]

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
from_json = json.JSONDecoder().raw_decode


class Broken(Exception):
    """The daemon is not there, or no longer. It may be restarting."""

    def __init__(self, message: str, was_sent: bool = False) -> None:
        super().__init__(message)
        self.was_sent = was_sent


def request(method: str, parameters: Message, more: bool = False) -> bytes:
    flags = '"more":true,' if more else ""
    return f'{{"method":"{method}",{flags}"parameters":{to_json(parameters)}}}\0'.encode()


def wait_for_ever(descriptor: int, event: int) -> Steps[None]:
    yield descriptor, event, None


class Connection:
    def __init__(self, path: str) -> None:
        self.path = path
        # Runs once the daemon is known to get all that has been sent so far.
        self.on_delivery: Callable[[], None] | None = None
        self._unread = bytearray()
        self._owner = this_process()
        with self._owner.lock:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            self._owner.inodes[self._socket] = os.fstat(self._socket.fileno()).st_ino
        try:
            self._socket.setblocking(False)  # Overrides socket.setdefaulttimeout().
            self._socket.connect(path)
        except BaseException:
            self.close()
            raise

    def peer_uid(self) -> int:
        _, uid, _ = struct.unpack("iII", self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return int(uid)

    def is_open(self) -> bool:
        """Poll reports a hang-up unasked."""
        is_own = self._owner is this_process()
        return is_own and self._socket.fileno() >= 0 and not is_ready(self._socket.fileno(), 0, 0)

    def close(self) -> None:
        if self._owner is not this_process():
            return
        if self.on_delivery and self.is_open():
            self._note_delivery()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # A child may have it open too.
        with self._owner.lock:
            self._owner.inodes.pop(self._socket, None)
            self._socket.close()

    def send(self, message: bytes | memoryview, wait: Waiter, was_sent: bool = False) -> Steps[None]:
        rest = memoryview(message)
        while rest:
            try:
                rest = rest[self._socket.send(rest, socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                yield from wait(self._socket.fileno(), select.POLLOUT)
            except ConnectionError:
                raise self._broken(was_sent) from None

    def receive(self, wait: Waiter, was_sent: bool = True) -> Steps[Message]:
        unread, searched = self._unread, 0
        while (end := unread.find(0, searched)) < 0:
            searched = len(unread)
            yield from wait(self._socket.fileno(), select.POLLIN)
            try:
                piece = self._socket.recv(65536)
            except ConnectionError:
                piece = b""
            if not piece:
                raise self._broken(was_sent)
            unread += piece
        received = unread[:end]
        del unread[: end + 1]
        self._note_delivery()
        try:
            reply: Message = from_json(received.decode())[0]
        except ValueError as error:
            raise Unavailable(f"{self.path} does not speak Varlink: {error}") from None
        return reply

    def receive_bytes(self, size: int, wait: Waiter) -> Steps[bytes]:
        buffer = io.BytesIO(bytes(size))  # Unlike a bytearray, it becomes bytes without a copy.
        filled = buffer.write(self._unread[:size])
        del self._unread[:size]
        with buffer.getbuffer() as space:
            while filled < size:
                yield from wait(self._socket.fileno(), select.POLLIN)
                try:
                    count = self._socket.recv_into(space[filled:])
                except ConnectionError:
                    count = 0
                if not count:
                    raise self._broken(was_sent=True)
                filled += count
        return buffer.getvalue()

    def exchange(self, message: bytes, wait: Waiter, transfer: Transfer | None = None) -> Steps[Message]:
        try:
            yield from self.send(message, wait)
        except Broken:
            # The daemon says why before it hangs up on a client that is past a limit.
            return (yield from self.receive(wait, was_sent=False))
        reply = yield from self.receive(wait)
        while transfer and reply.get("continues"):
            yield from transfer(reply["parameters"], self, wait)
            reply = yield from self.receive(wait)
        return reply

    def _note_delivery(self) -> None:
        action, self.on_delivery = self.on_delivery, None
        if action:
            action()

    def _broken(self, was_sent: bool) -> Broken:
        return Broken(f"the daemon at {self.path} went away", was_sent)
