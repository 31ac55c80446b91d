"""These tests change the whole machine, so they run only in the guest, with the package installed."""

import os

import pytest
from harness import Gate
from service import Service

collect_ignore_glob = [] if os.environ.get("BULKHEAD_GUEST") else ["test_*"]


@pytest.fixture(scope="session", autouse=True)
def users():
    Service.shell("useradd -m -G bulkhead alice && useradd -m -G bulkhead bob")


@pytest.fixture
def service():
    service = Service()
    yield service
    print(service.journal())
    service.reset()


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")
