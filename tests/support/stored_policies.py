"""Test policies that need no torch, so that the onboard tests can run on a vehicle's versions.

`python stored_policies.py FOLDER` makes them where there is torch; COVEY_TEST_POLICIES names that folder elsewhere.
"""

import os
import sys
from pathlib import Path

import msgspec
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


def stored(name):
    """(the network, if there is torch; the policy)."""
    if folder := os.environ.get("COVEY_TEST_POLICIES"):
        return None, load_policy(Path(folder, f"{name}.covey"))
    from policies import untrained

    return untrained(RECIPES[name][0], **RECIPES[name][1])


def altered(file, **changes):
    """A valid policy file with another manifest."""
    return pack(msgspec.structs.replace(file.manifest, **changes), file.stages, file.vectors)


if __name__ == "__main__":
    for name in RECIPES:
        Path(sys.argv[1], f"{name}.covey").write_bytes(stored(name)[1].file.content)
