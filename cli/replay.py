"""`covey replay`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from ..onboard.command_line import Commands, add_command
from . import output
from .options import add_json


def add(commands: Commands) -> None:
    summary = "Run a recorded flight through the pilot again. Exits with 1 if a decision differs."
    parser = add_command(commands, "replay", summary, "covey replay flight --policy new.covey", _replay)
    parser.add_argument("flight", metavar="FLIGHT", type=Path, help="a flight's folder, or fetched logs")
    parser.add_argument("--policy", help="a file or a shipped policy (default: the one in the folder)")
    add_json(parser)


def _replay(options: argparse.Namespace) -> int:
    from ..onboard.policy.loading import load_policy
    from ..onboard.record.replay import recorded_nodes, replay
    from ..onboard.record.schema import POLICY_FILE

    home = recorded_nodes(options.flight)[0].parent
    policy = load_policy(options.policy or home / POLICY_FILE)
    with output.progress("Replaying", None) as bar:
        found = replay(options.flight, policy, bar.advance)
    decisions, changed, first = sum(found.decisions.values()), sum(found.changed.values()), found.first
    result = {
        "policy": policy.id,
        "agents": len(found.decisions),
        "decisions": decisions,
        "changed": changed,
        "changed_by_agent": found.changed,
        "first_difference": first and asdict(first),
        "largest_gap": found.largest_gap,
        "unrecorded": found.unrecorded,
        "after_gap": found.after_gap,
        "changed_after_gap": found.changed_after_gap,
    }
    rows = [("decisions", f"{decisions:,} by {output.count(len(found.decisions), 'agent')}")]
    if found.largest_gap is not None:
        rows.append(("largest gap in scores", f"{found.largest_gap:.2g}"))
    if first:
        most = max(found.changed, key=found.changed.__getitem__)
        rows.append(("changed", f"{changed:,} ({changed / decisions:.1%}), most of all agent {most}'s"))
        rows.append(("first", f"agent {first.agent} at tick {first.tick} (episode {first.episode}): {first.what}"))
    if lacking := found.unrecorded:
        whose = f"agent {min(lacking)}" + f" and {len(lacking) - 1} more" * (len(lacking) > 1)
        rows.append(("not in the record", f"{output.count(sum(lacking.values()), 'decision')} of {whose}"))
    if found.after_gap:
        words = f"{found.after_gap:,} more, of which {found.changed_after_gap:,} change; the gap alone may cause that"
        rows.append(("after a gap in a record", words))
    if found.world_is_damaged:
        rows.append(("the world's record", "is damaged, so decisions that no node recorded may go uncounted"))
    differs = bool(first or found.changed_after_gap)
    title = f"{options.flight} {'differs from' if differs else 'matches'} its replay on policy {policy.id}"
    if not first and found.changed_after_gap:
        title += ", but only after a gap in its records"
    elif not first and found.unrecorded:
        title += ", as far as it was recorded"
    output.show(options.json, result, title, rows)
    return int(differs)
