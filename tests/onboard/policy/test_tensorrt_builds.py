"""A real parser and builder take every stage of every shipped policy. The engines are built, and never run."""

import pytest
from shell import ROOT

from covey.onboard import CoveyError
from covey.onboard.policy import policy_file

real_tensorrt = pytest.importorskip("real_tensorrt", reason="tensorrt-rtx is in the dev extra")

SHIPPED = sorted(ROOT.glob("onboard/policies/*.covey"))


@pytest.mark.slow
@pytest.mark.parametrize("half", [False, True], ids=["fp32", "fp16"])
@pytest.mark.parametrize("path", [*SHIPPED, ROOT / "tests/samples/1/flight/policy.covey"], ids=lambda path: path.stem)
def test_every_stage_builds(path, half):
    file = policy_file.read(path)
    engines = real_tensorrt.build_every_stage(file, half)
    assert len(engines) == sum(map(len, file.stages)) and all(engines)


def test_the_builder_refuses_what_tensorrt_lacks():
    with pytest.raises(CoveyError, match="could not build stage 0"):
        real_tensorrt.build_every_stage(policy_file.read(ROOT / "tests/samples/1/groups-int8.covey"), half=False)
