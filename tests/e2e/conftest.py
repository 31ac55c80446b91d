import itertools
import shutil
import signal
import tempfile
from pathlib import Path

import harness
import pytest
from cluster import Cluster


@pytest.fixture(scope="session", autouse=True)
def programs():
    """A copy of the programs that other users can reach, wherever the checkout is."""
    with tempfile.TemporaryDirectory(prefix="bulkhead-bin-") as copy:
        for program in harness.BIN.glob("bulkhead*"):
            shutil.copy(program, copy)
        harness.BIN = Path(copy)
        harness.BIN.chmod(0o755)
        yield harness.BIN


@pytest.fixture(scope="session", autouse=True)
def default_signals():
    """Under nohup or `&`, clients would inherit ignored signals. A handler ends with exec."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def folder():
    """Like tmp_path, but short enough for a socket and open to other users."""
    with tempfile.TemporaryDirectory(prefix="bulkhead-") as path:
        Path(path).chmod(0o1777)
        yield Path(path)


@pytest.fixture
def prepare(folder):
    """Makes daemons without starting them. The first has the test's folder."""
    daemons = []

    def make(pools=None, **settings):
        home = folder / f"daemon-{len(daemons)}" if daemons else folder
        home.mkdir(exist_ok=True)
        daemons.append(harness.Daemon(home, pools or {"main": {"concurrency": 2}}, **settings))
        return daemons[-1]

    yield make
    for made in daemons:
        made.close()


@pytest.fixture
def start(prepare):
    return lambda pools=None, **settings: prepare(pools, **settings).start()


@pytest.fixture
def daemon(start):
    """One pool, `main`, of two slots."""
    return start()


@pytest.fixture
def crew(folder):
    """Makes the configuration of one of the tests' warm workers."""
    for script in ("worker.py", "payload_worker.py"):
        shutil.copy(harness.ROOT / "tests/e2e" / script, folder)
    return lambda script="worker.py", **keys: {
        "command": ["/usr/bin/python3", f"{folder}/{script}"],
        "user": harness.USER,
        **keys,
    }


@pytest.fixture
def gates(folder):
    return (harness.Gate(folder / f"gate-{number}") for number in itertools.count())


@pytest.fixture
def gate(gates):
    return next(gates)


@pytest.fixture
def clusters(folder, prepare):
    made = []

    def make(**options):
        made.append(Cluster(folder, prepare, **options))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def cluster(clusters):
    """One NATS server, and no host yet."""
    return clusters()
