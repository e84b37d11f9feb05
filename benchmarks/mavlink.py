"""20 UAVs on simulated autopilots, beside lockstep on the same episodes. It takes a quarter of an hour.

python benchmarks/mavlink.py
"""

from commands import cfe, covey

EPISODES = 10
COUNTS = ("fence_breaches", "separation_breaches", "restarts", "restart_causes", "interventions")

for loss, autopilot in (0, "px4"), (0.3, "ardupilot"):
    flags = "--episodes", EPISODES, "--loss", loss
    lockstep = covey("eval", *flags)
    flown = covey("hil", "--vehicle", "mavlink", "--autopilot", autopilot, *flags)
    print(
        f"{autopilot}, loss {loss}: {cfe(flown)}, {flown['cfe'] / lockstep['cfe']:.1%} of {cfe(lockstep)}",
        {name: flown[name] for name in COUNTS},
        flush=True,
    )
