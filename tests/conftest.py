import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from scripts import peers

# No deadlines: a busy machine must not fail a property.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

USER_FOLDERS = ["FERRULE_STATE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"]
CORE = ["client", "functions", "legacy", "protocol", "router", "server", "transport"]


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="run only the tests of serving and calling")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and would hand that on to the programs that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Users' programs buffer their output, and so must those that the tests start.
    os.environ.pop("PYTHONUNBUFFERED", None)


def pytest_ignore_collect(collection_path, config):
    if config.getoption("--core") and collection_path.parent == Path(__file__).parent:
        return collection_path.name not in CORE or None
    return None


@pytest.fixture(scope="session", autouse=True)
def private_user_folders(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's own folders."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_PEERS", os.fspath(peers.CACHE))
        for variable in USER_FOLDERS:
            folder = home / variable.lower()
            folder.mkdir()
            patch.setenv(variable, os.fspath(folder))
        yield
