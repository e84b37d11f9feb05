"""Which of the MAVLink systems on a link is this UAV's own autopilot."""

import math

LISTEN_S = 2.4
"""Long enough to hear two heartbeats from every autopilot on the link."""
RIVAL_S = 3.0
"""How long another autopilot counts as being on the link after it was last heard."""


class Identity:
    """ArduPilot and MAVLink routers forward other vehicles' messages, so the first system heard may not be our own.

    Unless the operator has given its id, a system is adopted only after it has been alone on the link for a while. It
    is then kept for as long as the node runs: when it falls silent, whoever is still heard is another vehicle.
    """

    def __init__(self, system_id: int | None) -> None:
        self.system_id = system_id
        self._given = system_id is not None
        self._first_heard_s: dict[int, float] = {}
        self._rival_heard_s = -math.inf
        self._twin_heard_s = -math.inf

    def hear_heartbeat(self, system_id: int, now_s: float) -> None:
        first_heard_s = self._first_heard_s.setdefault(system_id, now_s)
        if self.system_id is None:
            if len(self._first_heard_s) == 1 and now_s - first_heard_s >= LISTEN_S:
                self.system_id = system_id
        elif system_id != self.system_id:
            self._rival_heard_s = now_s

    def hear_clock_go_back(self, now_s: float) -> None:
        """This happens once after a reboot, and all the time if two autopilots share one id."""
        self._twin_heard_s = now_s

    def fault(self, now_s: float, own_is_heard: bool) -> str | None:
        heard = ", ".join(map(str, sorted(self._first_heard_s)))
        rival_is_heard = now_s - self._rival_heard_s < RIVAL_S
        if now_s - self._twin_heard_s < RIVAL_S:
            return f"Two autopilots on the link have the system id {self.system_id}. Give each its own."
        if self._given:
            if rival_is_heard and not own_is_heard:
                return f"No heartbeat comes from system_id = {self.system_id}. The link has had the systems {heard}."
            return None
        if rival_is_heard or (self.system_id is None and len(self._first_heard_s) > 1):
            return (
                f"Two autopilots or more have spoken on the UAV's link (systems {heard}). "
                "Write its own as system_id in the fleet file, and flash it."
            )
        if self.system_id is None and self._first_heard_s:
            return "The node is still making sure that only one autopilot is on its link."
        return None
