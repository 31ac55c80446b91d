"""Leases, calls and workers for the bulkhead daemon, from threads and from asyncio.

    with bulkhead.lease("payments"):
        charge(card)
    thumbs = bulkhead.map("thumbnails", images, deadline=1.0)
    bulkhead.serve(resize)

Durations are seconds. A pool of None is the daemon's default pool. BULKHEAD_SOCKET names another daemon than the usual.
"""

from ._calls import Degraded, call, call_async, map, map_async
from ._errors import BadInput, Error, Expired, Failed, Rejected, TimedOut, Unavailable
from ._leases import Lease, carry, lease
from ._worker import call_id, serve

__all__ = [
    "BadInput",
    "Degraded",
    "Error",
    "Expired",
    "Failed",
    "Lease",
    "Rejected",
    "TimedOut",
    "Unavailable",
    "call",
    "call_async",
    "call_id",
    "carry",
    "lease",
    "map",
    "map_async",
    "serve",
]
