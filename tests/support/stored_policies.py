"""Test policies that need no torch, so that the onboard tests can run on a vehicle's versions.

`python stored_policies.py FOLDER` makes them where there is torch; COVEY_TEST_POLICIES names that folder elsewhere.
"""

import os
import sys
from functools import cache
from pathlib import Path

from msgspec.structs import replace
from toy_worlds import Mixed

from covey.onboard import load_policy
from covey.onboard.policy.policy_file import pack
from covey.worlds import make_world

RECIPES = {
    "random": (lambda: make_world("uav-mbs", {"steps": 12}), {}),
    "mixed": (Mixed, {"head_width": 8}),
    "plain": (lambda: make_world("uav-mbs", {"steps": 4}), {"aids": False, "algo": "dqn"}),
    "int8": (
        lambda: make_world("uav-mbs", {"steps": 4}),
        {"aids": False, "width": 32, "head_width": 32, "precision": "int8"},
    ),
}


@cache
def stored(name):
    """The network, or None if there is no torch, and the policy."""
    if folder := os.environ.get("COVEY_TEST_POLICIES"):
        return None, load_policy(Path(folder, f"{name}.covey"))
    from policies import untrained

    new_world, settings = RECIPES[name]
    return untrained(new_world, **settings)


def altered(file, **changes):
    """A valid policy file with another manifest. A `choice` or a `temperature` goes to every group's network."""
    of_networks = {name: changes.pop(name) for name in ("choice", "temperature") if name in changes}
    networks = tuple(replace(network, **of_networks) for network in file.manifest.networks)
    return pack(replace(file.manifest, networks=networks, **changes), file.stages, file.vectors)


if __name__ == "__main__":
    for name in RECIPES:
        Path(sys.argv[1], f"{name}.covey").write_bytes(stored(name)[1].file.content)
