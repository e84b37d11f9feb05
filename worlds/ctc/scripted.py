"""The hand-written baseline: each agent acts on its own view, with no radio."""

from ..contract import Array
from ..grid import move_towards, wander
from ..kernel import kernel
from .rules import BANKS, CAPACITY, CARRIED, POINTS, TREASURE, State
from .settings import DEPOSIT, PICK, STAY

# The cells that an agent remembers: its goal, and where it last saw a bank of each colour. An x of −1 is none.
GOAL = 0
LAST_BANK = 1
MEMORY_CELLS = 3

WANDER = -1
Plan = tuple[int, int, int]
"""An action (or WANDER), and the offset (dx, dy) to cover before taking it."""


@kernel
def scripted(state: State, contents: Array, radius: int, memories: Array, rng: Array, actions: Array) -> None:
    """`memories` is [copies, agents, MEMORY_CELLS, 2]."""
    end = contents.shape[1] - radius
    for copy in range(len(actions)):
        for agent in range(actions.shape[1]):
            cell = state.cell[copy, agent]
            memory = memories[copy, agent]
            view = contents[copy, cell[0] - radius : cell[0] + radius + 1, cell[1] - radius : cell[1] + radius + 1]
            if state.group[agent]:
                action, dx, dy = _banks_plan(view, state.group[agent] - 1)
            else:
                action, dx, dy = _hunters_plan(view, state.carried[copy, agent], cell, memory)
            if dx or dy:
                action = move_towards(dx, dy, rng, copy)
            elif action == WANDER:
                action = wander(cell, memory[GOAL], rng, copy, radius, end)
            actions[copy, agent] = action


@kernel
def _hunters_plan(view: Array, carried: Array, cell: Array, memory: Array) -> Plan:
    """Move the most treasure for each step, from a cell or to a bank. When full, go back to where a bank was."""
    radius = len(view) // 2
    free_capacity = CAPACITY - carried[0] - carried[1]
    best_worth = 0.0
    plan = (WANDER, 0, 0)
    for dx in range(-radius, radius + 1):
        for dy in range(-radius, radius + 1):
            here = view[radius + dx, radius + dy]
            worth = min(free_capacity, here[TREASURE] + here[TREASURE + 1]) / (1 + abs(dx) + abs(dy))
            if worth > best_worth:
                best_worth = worth
                plan = (PICK, dx, dy)
            steps_to_deposit = max(abs(dx) - 1, 0) + max(abs(dy) - 1, 0)
            for colour in range(2):
                if here[BANKS + colour]:
                    memory[LAST_BANK + colour, 0] = cell[0] + dx
                    memory[LAST_BANK + colour, 1] = cell[1] + dy
                    worth = carried[colour] / (1 + steps_to_deposit)
                    if worth > best_worth:
                        best_worth = worth
                        plan = (DEPOSIT, _unless_adjacent(dx), _unless_adjacent(dy))
    main_colour = 1 if carried[1] > carried[0] else 0
    last_bank = memory[LAST_BANK + main_colour]
    if not best_worth and free_capacity <= 1 and last_bank[0] >= 0:
        plan = (WANDER, last_bank[0] - cell[0], last_bank[1] - cell[1])
        if abs(plan[1]) + abs(plan[2]) <= 1:  # the bank has gone
            last_bank[0] = -1
    return plan


@kernel
def _banks_plan(view: Array, colour: int) -> Plan:
    """Meet the hunter with the most of this colour for the distance; else wait at a resource point with no bank."""
    radius = len(view) // 2
    is_alone = view[:, :, BANKS + colour].sum() == 1
    point_worth = 0.1 if is_alone else 0.0
    best_worth = 0.0
    plan = (WANDER, 0, 0)
    for dx in range(-radius, radius + 1):
        for dy in range(-radius, radius + 1):
            here = view[radius + dx, radius + dy]
            worth = (here[CARRIED + colour] + point_worth * here[POINTS + colour]) / (1 + abs(dx) + abs(dy))
            if worth > best_worth:
                best_worth = worth
                plan = (STAY, _unless_adjacent(dx), _unless_adjacent(dy))
    return plan


@kernel
def _unless_adjacent(offset: int) -> int:
    """A deposit reaches one cell, so an offset of one needs no move."""
    return offset if abs(offset) > 1 else 0
