"""A first flash and a policy update, for 3 and 20 vehicles that are sshd servers on this machine and share its cores.

python benchmarks/flash.py
"""

import sys
from pathlib import Path

from commands import covey

from covey.onboard.policy import policy_file

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from deploying import working_in_lab
from stored_policies import altered

FLASH = "deploy", "flash", "--target", "linux"

for count in 3, 20:
    with working_in_lab(*(f"uav{number}" for number in range(count))) as lab:
        covey(*FLASH, "--dry-run")  # This fills the cache of wheels.
        new_policy = lab.folder / "new.covey"
        new_policy.write_bytes(altered(policy_file.read("uav-mbs"), origin={}).content)
        for what, policy in ("a first flash", "uav-mbs"), ("a policy update", new_policy):
            result = covey(*FLASH, policy)
            sent_mb = result["sent_bytes"]["uav0"] / 1e6
            print(f"{count} vehicles, {what}: {result['seconds']:.1f} s, {sent_mb:.1f} MB to each")
