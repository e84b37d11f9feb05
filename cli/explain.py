"""`covey explain`."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from ..onboard.command_line import Commands, add_command, whole
from . import output
from .options import add_json
from .view import add_sortie

if TYPE_CHECKING:
    from ..viewer.decisions import HeardMessage, ReplayedChoice
    from ..viewer.explain import Explanation

THINGS_LISTED = 12
"""Of each kind of thing in view."""
ACTIONS_LISTED = 5


def add(commands: Commands) -> None:
    summary = "Say why an agent did what it did at one tick."
    parser = add_command(commands, "explain", summary, "covey explain flight --agent 7 --tick 40", _explain)
    add = parser.add_argument
    add("flight", metavar="FLIGHT", type=Path, help="a flight's folder, or fetched logs")
    add("--agent", required=True, metavar="A", help="the agent's number, or a vehicle's name")
    add("--tick", type=whole(0, 1 << 62), required=True, metavar="T", help="the tick, as `covey view` shows it")
    add_sortie(parser)
    add_json(parser)


def _explain(options: argparse.Namespace) -> None:
    from ..viewer.explain import explain

    with output.progress("Replaying", None):
        explanation = explain(options.flight, options.agent, options.tick, options.sortie)
    details = explanation.details
    what = "held" if details.flown is None else f"chose {_label(explanation.actions.describe(details.flown))}"
    title = f"Agent {details.agent} {what} at tick {details.tick}"
    output.show(options.json, explanation.as_json(), title, _decision_rows(explanation))
    if details.heard and not options.json:
        _show_senders(explanation)


def _decision_rows(explanation: "Explanation") -> list[tuple[str, object]]:
    details = explanation.details
    rows: list[tuple[str, object]] = [("policy", details.policy)]
    if details.interventions:
        rows.append(("safety", ", ".join(details.interventions)))
    if details.seen:
        rows += details.seen.values.items()
    for kind, things in explanation.things_in_view().items():
        rows.append((f"{kind} at (dx, dy)", _list_things(things)))
    if details.choice and details.choice.probabilities:
        ranked = sorted(zip(details.choice.probabilities, explanation.actions.names, strict=True), reverse=True)
        likeliest = [f"{_label(name)} {probability:.1%}" for probability, name in ranked[:ACTIONS_LISTED]]
        rows.append(("likeliest", ", ".join(likeliest)))
    if details.alone and details.heard:
        rows.append(("with no radio", _describe_alternative(explanation, details.alone)))
    if explanation.why_not_replayed:
        rows.append(("not replayed", explanation.why_not_replayed))
    return rows


def _show_senders(explanation: "Explanation") -> None:
    details = explanation.details
    exchanges = [{message.sender: message for message in messages} for messages in details.heard]
    rows = []
    for sender in dict.fromkeys(sender for by_sender in exchanges for sender in by_sender):
        name = f"{sender} (itself)" if sender == details.agent else str(sender)
        messages = [_describe_message(by_sender.get(sender)) for by_sender in exchanges]
        choice = details.without.get(sender)
        rows.append((name, *messages, _describe_alternative(explanation, choice) if choice else ""))
    header = ["sender", *(f"exchange {number + 1}" for number in range(len(exchanges))), "without this sender"]
    has_attention = any(message.attention is not None for messages in details.heard for message in messages)
    title = "Attention, and each message's age in ticks" if has_attention else "Each message's age in ticks"
    output.show(False, {}, f"\n{title}", rows, header)


def _describe_message(message: "HeardMessage | None") -> str:
    if message is None:
        return "absent"
    if message.attention is None:
        return f"age {message.age}"
    return f"{message.attention:.2f}, age {message.age}"


def _describe_alternative(explanation: "Explanation", choice: "ReplayedChoice") -> str:
    """Compare what the agent would choose, with fewer messages, to what it flew."""
    actions = explanation.actions
    flown = explanation.details.flown
    chosen = _label(actions.describe(choice.action))
    if flown is None or not choice.probabilities:
        return f"the agent would choose {chosen}"
    chance = math.prod(choice.probabilities[index] for index in actions.indices(flown))
    if choice.action == flown:
        return f"the same choice, with a chance of {chance:.1%}"
    return f"the agent would choose {chosen}; {_label(actions.describe(flown))} would have {chance:.1%}"


def _label(action_name: str) -> str:
    is_a_number = action_name.removeprefix("-").isdecimal()
    return f"action {action_name}" if is_a_number else action_name


def _list_things(things: list[list[float]]) -> str:
    """Each thing is its dx, dy and amount. The nearest are listed."""
    if not things:
        return "none"
    words = []
    for dx, dy, amount in sorted(things, key=lambda thing: math.hypot(thing[0], thing[1]))[:THINGS_LISTED]:
        place = f"({dx:g}, {dy:g})"
        words.append(place if amount == 1 else f"{place}×{amount:g}")
    if len(things) > THINGS_LISTED:
        words.append(f"and {len(things) - THINGS_LISTED} more")
    return " ".join(words)
