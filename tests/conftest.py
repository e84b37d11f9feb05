import logging
import signal

import pytest
from hypothesis import settings
from stored_policies import stored

from covey.onboard import load_policy

# A script's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def quiet_sites():
    """A command that a test runs in this process must not leave the Python API announcing site files."""
    yield
    logger = logging.getLogger("covey.onboard.tasks.site")
    logger.setLevel(logging.NOTSET)
    logger.handlers = []
    logger.propagate = True


@pytest.fixture(scope="session")
def shipped():
    return load_policy("uav-mbs")


@pytest.fixture(scope="session")
def random_policy():
    """(network, policy) for UAV-MBS: untrained, with geometry, and scores large enough to show any difference."""
    return stored("random")


@pytest.fixture(scope="session")
def mixed_policy():
    """(network, policy) for a world of three groups."""
    return stored("mixed")
