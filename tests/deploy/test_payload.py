"""What goes to a vehicle: the onboard code, pinned dependencies, and the release's id."""

import ast
import io
import sys
import zipfile
from importlib.metadata import packages_distributions

import pytest
from shell import ROOT

from covey.deploy import dependencies
from covey.deploy.addresses import RadioAddress
from covey.deploy.dependencies import pins
from covey.deploy.fleet import Fleet, FleetVehicle
from covey.deploy.payload import Payload, PayloadFile, onboard_code
from covey.deploy.release import describe_release
from covey.deploy.targets import Platform, all_platforms, jetson_platform

COMES_WITH_JETPACK = {"tensorrt"}
ONLY_ON_THE_WORKSTATION = {"shapely"}
"""Only a fleet file's fence needs it. A node gets the corners in its swarm file."""


def release_id(platform, policy, **other_versions):
    versions = pins(platform) | other_versions
    wheels = [
        PayloadFile(f"{name}-{version}-py3-none-any.whl", str(platform).encode()) for name, version in versions.items()
    ]
    fleet = Fleet(ROOT / "fleet.toml", 10, [FleetVehicle("a", "me@a")])
    radios = {"a": RadioAddress("192.0.2.1", 7450)}
    return describe_release(fleet, "a", "swarm", Payload(platform, wheels, policy.file), radios, "key").id


def imports_of(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


def test_the_code_that_is_sent_is_all_of_onboard_and_nothing_else():
    sent = set(zipfile.ZipFile(io.BytesIO(onboard_code().content)).namelist())
    assert sent >= {f"covey/{path.relative_to(ROOT)}" for path in (ROOT / "onboard").rglob("*.py")}
    assert all(name.startswith("covey/onboard/") and not name.endswith((".pyc", ".covey")) for name in sent)


@pytest.mark.slow
def test_every_library_that_onboard_imports_is_pinned():
    pinned = pins(jetson_platform(7))
    distributions = packages_distributions()
    for module in (
        set(imports_of(ROOT / "onboard")) - sys.stdlib_module_names - COMES_WITH_JETPACK - ONLY_ON_THE_WORKSTATION
    ):
        assert any(name.lower().replace("-", "_") in pinned for name in distributions[module]), module


def test_the_pins_are_the_versions_that_the_tests_run_on():
    lines = (ROOT / "requirements.lock").read_text().lower().replace("-", "_").splitlines()
    locked = dict(line.split("==") for line in lines)
    pinned = pins(jetson_platform(7))
    del pinned["tomli"]  # Only Python 3.10 imports it.
    assert pinned.items() <= locked.items()


def test_a_release_has_one_id_on_every_board_and_any_other_version_changes_it(shipped, monkeypatch):
    ids = {release_id(platform, shipped) for platform in all_platforms()}
    assert len(all_platforms()) == 12
    assert len(ids) == 1

    linux = Platform("x86_64", "3.12")
    assert release_id(linux, shipped, numpy="2.0.0") not in ids
    monkeypatch.setitem(dependencies.OLDER_PYTHON_PINS["3.10"], "numpy", "2.0.0")
    assert release_id(linux, shipped) not in ids


@pytest.mark.slow
def test_the_wheels_that_are_fetched_are_the_pinned_ones():
    platform = jetson_platform(6)
    wheels = dependencies.fetch_wheels(platform)
    assert dependencies.wheel_versions(wheel.name for wheel in wheels) == pins(platform)
