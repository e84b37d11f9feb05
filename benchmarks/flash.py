"""A first flash and a policy update, for 3 and 20 vehicles that are sshd servers on this machine and share its cores.

python benchmarks/flash.py
"""

import os
import sys
from pathlib import Path

from commands import covey

from covey.onboard.policy import policy_file

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from lab import Lab
from stored_policies import altered

for count in 3, 20:
    with Lab() as lab:
        for number in range(count):
            lab.add(f"uav{number}")
        path, os.environ["PATH"] = os.environ["PATH"], lab.path
        flags = "--target", "linux", "--fleet", lab.fleet
        covey("deploy", "flash", *flags, "--dry-run")  # fills the cache of wheels
        (lab.folder / "new.covey").write_bytes(altered(policy_file.read("uav-mbs"), origin={}).content)
        for what, policy in ("a first flash", "uav-mbs"), ("a policy update", lab.folder / "new.covey"):
            done = covey("deploy", "flash", policy, *flags)
            print(
                f"{count} vehicles, {what}: {done['seconds']:.1f} s, {done['sent_bytes']['uav0'] / 1e6:.1f} MB to each"
            )
        os.environ["PATH"] = path
