"""A web service whose /catalog keeps answering while the dependency of /pay hangs.

    gunicorn --workers 2 --threads 8 service:application
"""

import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import bulkhead


def read_catalog() -> str:
    time.sleep(0.005)  # It stands for a database that is well.
    return "3 books"


def charge_card() -> str:
    time.sleep(2)  # It stands for a provider that hangs until its client gives up.
    raise TimeoutError("the payment provider does not answer")


ROUTES = {"/catalog": ("catalog", read_catalog), "/pay": ("payments", charge_card)}


def answer(path: str) -> tuple[HTTPStatus, str]:
    if path not in ROUTES:
        return HTTPStatus.NOT_FOUND, f"try {' or '.join(ROUTES)}"
    pool, dependency = ROUTES[path]
    try:
        with bulkhead.lease(pool):
            return HTTPStatus.OK, dependency()
    except (bulkhead.Rejected, bulkhead.Expired, bulkhead.Unavailable) as error:
        return HTTPStatus.SERVICE_UNAVAILABLE, str(error)
    except TimeoutError as error:
        return HTTPStatus.GATEWAY_TIMEOUT, str(error)


def application(environment: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    status, text = answer(environment["PATH_INFO"])
    start_response(f"{status.value} {status.phrase}", [("Content-Type", "text/plain; charset=utf-8")])
    return [f"{text}\n".encode()]
