"""A flight's record as pandas tables."""

from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..onboard.record.power_ups import match_power_ups, split_at_power_ups
from ..onboard.record.reader import read_world
from ..onboard.record.schema import WORLD_FOLDER
from .flight_folder import FlightFolder
from .table_rows import NodeRows, TickRow

_COLUMN_TYPES = {
    "episode": "Int64",
    "agent": "int64",
    "vehicle": "string",
    "group": "string",
    "policy": "string",
    "held": "bool",
    "total_sent_bytes": "int64",
    "total_missed_deadlines": "int64",
    "interventions": "string",
}
"""Those of `TickRow` that are not float64. pandas' Int64 is an integer that may be missing."""
_MESSAGE_COLUMNS = ["exchange", "sender", "age_ticks", "size_bytes"]


@dataclass(frozen=True)
class FlightTables:
    """What `load_flight` returns. docs/python.md lists the columns."""

    ticks: pd.DataFrame
    """A row for each agent and tick."""
    messages: pd.DataFrame
    """A row for each neighbour's message that an agent used."""
    omissions: list[str]
    """Sentences that say which nodes' records, and which policies' files, the folder lacks."""


def load_flight(folder: str | Path) -> FlightTables:
    """Read a folder that `fly`, `covey hil --out` or `deploy logs` wrote. Whatever is not known is a missing value.

    Raises CoveyError if the folder holds no record, or a damaged one.
    """
    flight = FlightFolder(folder)
    nodes = _read_nodes(flight)
    ticks = _tick_table(nodes)
    steps = [record for _, record in read_world(flight.path / WORLD_FOLDER)] if flight.world else []
    ticks.insert(ticks.columns.get_loc("held"), "reward", _by_row({step.tick: step.rewards for step in steps}, ticks))
    if heights := {step.tick: step.heights for step in steps if step.heights}:
        z = np.where(ticks["x"].isna(), np.nan, _by_row(heights, ticks))
        ticks.insert(ticks.columns.get_loc("y") + 1, "z", z)
    messages = _message_table(nodes, ticks)

    missing_agents = flight.missing_agents(ticks["agent"].unique().tolist(), messages["sender"].unique().tolist())
    flown_policies = ticks.loc[~ticks["held"], "policy"].unique()
    missing_policies = [policy_id for policy_id in flown_policies if flight.policies.file(policy_id) is None]
    omissions = flight.describe_omissions(missing_agents, missing_policies)
    return FlightTables(_oldest_first(ticks), _oldest_first(messages), omissions)


def _read_nodes(flight: FlightFolder) -> list[NodeRows]:
    nodes = {path: NodeRows(flight, path) for path in flight.node_folders()}
    histories = {path: split_at_power_ups(node.read()) for path, node in nodes.items()}
    power_ups = dict(enumerate(match_power_ups(histories), start=1))
    for path, node in nodes.items():
        if flight.world:
            node.place_in_world()
        else:
            node.place_in_power_ups({sortie: parts[path] for sortie, parts in power_ups.items() if path in parts})
    return list(nodes.values())


def _tick_table(nodes: list[NodeRows]) -> pd.DataFrame:
    rows = [row for node in nodes for row in node.rows]
    columns = {
        "sortie": pd.array([sortie for node in nodes for sortie in node.sorties], "int64"),
        "tick": pd.array([tick for node in nodes for tick in node.flight_ticks], "Int64"),
    }
    for name in TickRow.__struct_fields__:
        values = list(map(attrgetter(name), rows))
        if name == "action":
            columns |= _action_columns(values)
        else:
            columns[name] = pd.Series(values, dtype=_COLUMN_TYPES.get(name, "float64"))
    return pd.DataFrame(columns)


def _action_columns(actions: list[Any]) -> dict[str, Any]:
    """A vector action is a tuple in `action`, and each of its parts also gets a column of its own."""
    parts = max((len(action) for action in actions if isinstance(action, tuple)), default=0)
    if not parts:
        return {"action": pd.array(actions, "Int64")}
    columns = {"action": pd.Series(actions, dtype=object)}
    for part in range(parts):
        values = [action[part] if isinstance(action, tuple) and part < len(action) else None for action in actions]
        is_continuous = any(isinstance(value, float) for value in values)
        columns[f"action_{part}"] = pd.Series(values, dtype="float64" if is_continuous else "Int64")
    return columns


def _by_row(by_tick: dict[int, list[float]], ticks: pd.DataFrame) -> Any:
    """What a simulated world recorded for each agent at each tick, for each row. Records from vehicles have none."""
    column = np.full(len(ticks), np.nan)
    if by_tick:
        values = np.array(list(by_tick.values()))
        steps = pd.Index(by_tick).get_indexer(ticks["tick"].fillna(-1))
        agents = ticks["agent"].to_numpy()
        known = (steps >= 0) & (agents < values.shape[1])
        column[known] = values[steps[known], agents[known]]
    return column


def _message_table(nodes: list[NodeRows], ticks: pd.DataFrame) -> pd.DataFrame:
    blocks = []
    first_row = 0
    for node in nodes:
        block = np.array(node.messages, np.int64).reshape(-1, 1 + len(_MESSAGE_COLUMNS))
        block[:, 0] += first_row
        blocks.append(block)
        first_row += len(node.rows)
    receiver_rows, *columns = np.concatenate(blocks).T
    receivers = ticks[["sortie", "tick", "episode", "agent"]].take(receiver_rows)
    return receivers.assign(**dict(zip(_MESSAGE_COLUMNS, columns, strict=True)))


def _oldest_first(table: pd.DataFrame) -> pd.DataFrame:
    """Sortie 1 is the latest. Rows whose tick is not known end their sortie."""
    return table.sort_values(["sortie", "tick", "agent"], ascending=[False, True, True], ignore_index=True)
