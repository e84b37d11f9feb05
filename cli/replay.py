"""`covey replay`."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..onboard.command_line import Commands, add_command
from . import output
from .options import add_json

if TYPE_CHECKING:
    from ..onboard.record.replay import ReplayResult


def add(commands: Commands) -> None:
    summary = "Run a recorded flight through the pilot again. Exits with 1 if a decision differs."
    parser = add_command(commands, "replay", summary, "covey replay flight --policy new.covey", _replay)
    parser.add_argument("flight", metavar="FLIGHT", type=Path, help="a flight's folder, or fetched logs")
    parser.add_argument("--policy", help="a file or a shipped policy (default: for each tick, the one that flew it)")
    add_json(parser)


def _replay(options: argparse.Namespace) -> int:
    from ..onboard.policy.loading import load_policy
    from ..onboard.record.replay import replay

    policy = load_policy(options.policy) if options.policy else None
    with output.progress("Replaying", None) as bar:
        result = replay(options.flight, policy, bar.advance)
    output.show(options.json, _as_json(result), _title(options.flight, result), _rows(result))
    return 1 if result.differs else 0


def _as_json(result: "ReplayResult") -> dict[str, Any]:
    return {
        "policy": list(result.policies)[-1],
        "policies": result.policies,
        "agents": len(result.decisions),
        "decisions": result.decisions.total(),
        "changed": result.changed.total(),
        "changed_by_agent": result.changed,
        "first_difference": asdict(result.first) if result.first else None,
        "largest_gap": result.largest_gap,
        "unrecorded": result.unrecorded,
        "left_out": result.left_out,
        "after_gap": result.after_gap,
        "changed_after_gap": result.changed_after_gap,
    }


def _title(flight: Path, result: "ReplayResult") -> str:
    comparison = "differs from" if result.differs else "matches"
    noun = "policy" if len(result.policies) == 1 else "the policies"
    title = f"{flight} {comparison} its replay on {noun} {', '.join(result.policies)}"
    if result.first:
        return title
    if result.changed_after_gap:
        return f"{title}, but only after a gap in its records"
    if result.left_out:
        return f"{title}, as far as it could be replayed"
    if result.unrecorded:
        return f"{title}, as far as it was recorded"
    return title


def _rows(result: "ReplayResult") -> list[tuple[str, str]]:
    decisions = result.decisions.total()
    rows = [("decisions", f"{decisions:,} by {output.count(len(result.decisions), 'agent')}")]
    if len(result.policies) > 1:
        rows += [(f"on policy {policy_id}", f"{count:,}") for policy_id, count in result.policies.items()]
    if result.largest_gap is not None:
        rows.append(("largest gap in scores", f"{result.largest_gap:.2g}"))
    if first := result.first:
        changed = result.changed.total()
        [(most_changed, _)] = result.changed.most_common(1)
        rows.append(("changed", f"{changed:,} ({changed / decisions:.1%}), most of all agent {most_changed}'s"))
        rows.append(("first", f"agent {first.agent} at tick {first.tick} (episode {first.episode}): {first.what}"))
    for policy_id, count in result.left_out.items():
        what = f"{output.count(count, 'decision')} of policy {policy_id}"
        rows.append(("left out", f"{what}. {result.why_left_out[policy_id]}"))
    if result.unrecorded:
        whose = f"agent {min(result.unrecorded)}"
        if len(result.unrecorded) > 1:
            whose += f" and {len(result.unrecorded) - 1} more"
        rows.append(("not in the record", f"{output.count(sum(result.unrecorded.values()), 'decision')} of {whose}"))
    if result.after_gap:
        words = f"{result.after_gap:,} more, of which {result.changed_after_gap:,} change; the gap alone may cause that"
        rows.append(("after a gap in a record", words))
    if result.world_is_damaged:
        rows.append(("the world's record", "is damaged, so decisions that no node recorded may go uncounted"))
    return rows
