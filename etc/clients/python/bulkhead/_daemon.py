"""Finds the daemon, keeps connections to it, and sees a request through its restart."""

import math
import os
import time
from functools import partial

from ._connection import Broken, Connection, Message, Transfer, request
from ._errors import Unavailable, error_of
from ._steps import Steps, pause

SYSTEM_SOCKET = "/run/bulkhead/bulkhead.sock"
MOST_IDLE_CONNECTIONS = 64
PATIENCE = 5.0  # With a daemon that is away or silent, for a request that sets no time itself.
LONGEST_PATIENCE = 60.0
SHORTEST_SILENCE = 1.0
RETRY_PAUSE = 0.05
SHORTEST_LIMIT = 0.001  # The daemon takes no limit of zero.

_PING = request("org.varlink.service.GetInfo", {})


def _usual_socket() -> str:
    """A socket that the user's own daemon has left behind counts too: its work is not meant for the system's."""
    for folder in (os.environ.get("XDG_RUNTIME_DIR", ""), f"/run/user/{os.geteuid()}"):
        path = f"{folder}/bulkhead/bulkhead.sock"
        if os.path.isabs(folder) and os.access(path, os.W_OK) and os.stat(folder).st_uid in (0, os.geteuid()):
            return path
    return SYSTEM_SOCKET


def _ends_of(parameters: Message, now: float) -> dict[str, float]:
    """The limits that go on running while the daemon is away."""
    ends = {}
    for name in ("queue_timeout", "deadline"):
        if name in parameters:
            seconds = parameters[name]
            if not isinstance(seconds, (int, float)) or not 0 <= seconds < math.inf:
                raise ValueError(f"{name} must be a number of seconds, not {seconds!r}")
            ends[name] = now + seconds
    return ends


def _silence_allowed(end: float) -> float:
    return min(max(end - time.monotonic(), SHORTEST_SILENCE), PATIENCE)


class Daemon:
    def __init__(self, named: str) -> None:
        self._named = named
        # Set once a daemon is known to have been there. A job's own daemon has.
        self._path = named if "BULKHEAD_POOL" in os.environ else ""
        self._away_since: float | None = None
        self._idle: list[Connection] = []

    def connect(self) -> Connection:
        path = self._path or self._named or _usual_socket()
        try:
            connection = Connection(path)
        except OSError as error:
            message = f"cannot connect to {path}: {error.strerror or error}"
            if isinstance(error, (FileNotFoundError, ConnectionRefusedError, BlockingIOError)):
                raise Broken(f"{message}; is bulkheadd running?") from None
            if isinstance(error, PermissionError):
                message += "; a system daemon is open to root, and to the group bulkhead from a member's next login"
            raise Unavailable(message) from None
        if not self._named and (owner := connection.peer_uid()) not in (0, os.geteuid()):
            connection.close()
            raise Unavailable(
                f"{path} is served by user {owner}, who is neither root nor you; "
                "name it in BULKHEAD_SOCKET if you trust it"
            )
        self._path = path
        return connection

    def take_connection(self) -> Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                break
            if connection.is_open():
                return connection
            connection.close()
        return self.connect()

    def give_back(self, connection: Connection) -> None:
        if len(self._idle) < MOST_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()

    def exchange(
        self, connection: Connection, message: bytes, end: float = math.inf, transfer: Transfer | None = None
    ) -> Steps[Message]:
        """Unless a reply comes it hangs up, which makes the daemon drop the request."""
        try:
            reply = yield from connection.exchange(message, partial(self._wait_while_alive, end), transfer)
        except BaseException:
            connection.close()
            raise
        self._away_since = None
        return reply

    def ask(
        self, method: str, parameters: Message, may_repeat: bool, transfer: Transfer | None = None
    ) -> Steps[tuple[Connection, Message]]:
        """The caller gives the connection back. Parameters of None are left out."""
        parameters = {name: value for name, value in parameters.items() if value is not None}
        tried_at = time.monotonic()
        ends = _ends_of(parameters, tried_at)
        end = min(ends.values()) if ends else math.inf
        while True:
            for name, at in ends.items():
                parameters[name] = max(at - tried_at, SHORTEST_LIMIT)
            message = request(method, parameters, more=transfer is not None)
            try:
                connection = self.take_connection()
                reply = yield from self.exchange(connection, message, end, transfer)
                if may_repeat and reply.get("error") == "io.bulkhead.Unavailable" and self._is_stopping(connection):
                    connection.close()
                    raise Broken(f"the daemon at {self._path} was stopped")
                break
            except Broken as broken:
                if broken.was_sent and not may_repeat:
                    raise Unavailable(f"{broken} during the call, which may have run") from None
                if not self._is_worth_waiting(tried_at, end):
                    raise Unavailable(str(broken)) from None
            yield from pause(RETRY_PAUSE)
            tried_at = time.monotonic()
        if "error" in reply:
            self.give_back(connection)
            raise error_of(reply)
        return connection, reply["parameters"]

    def _is_stopping(self, connection: Connection) -> bool:
        """It then cancels what waits, as an operator might, but has first removed its socket."""
        return not os.path.exists(self._path) or not connection.is_open()

    def _is_worth_waiting(self, tried_at: float, end: float) -> bool:
        """All requests count from the same moment, so that they do not pile up behind a daemon that stays away."""
        now = time.monotonic()
        since = self._away_since
        has_just_left = now - tried_at > RETRY_PAUSE
        if since is None or has_just_left:
            since = self._away_since = now
        patience = PATIENCE if end == math.inf else LONGEST_PATIENCE
        return bool(self._path) and now < min(end, since + patience)

    def _wait_while_alive(self, end: float, descriptor: int, event: int) -> Steps[None]:
        """Only the daemon knows how long a request may take, but one that is frozen must not hold callers for ever."""
        while not (yield descriptor, event, _silence_allowed(end)):
            yield from self._ping(_silence_allowed(end))

    def _ping(self, seconds: float) -> Steps[None]:
        def wait(descriptor: int, event: int) -> Steps[None]:
            if not (yield descriptor, event, seconds):
                raise Unavailable(f"the daemon at {self._path} does not answer")

        try:
            connection = self.connect()
        except (Broken, Unavailable):
            return  # If the daemon has gone, the request's own connection tells.
        try:
            yield from connection.exchange(_PING, wait)
        except Broken:
            pass
        finally:
            connection.close()


_daemons: dict[str, Daemon] = {}


def present_daemon() -> Daemon:
    named = os.environ.get("BULKHEAD_SOCKET", "")
    return _daemons.get(named) or _daemons.setdefault(named, Daemon(named))
