import contextlib

import pytest
from autopilot_bench import Bench


@pytest.fixture(params=["px4", "ardupilot"])
def bench(request):
    with contextlib.closing(Bench(request.param)) as it:
        yield it
