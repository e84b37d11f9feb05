"""The hand-written baseline: each agent acts on its own view, with no radio."""

from ..contract import Array
from ..grid import move_towards, random_int, wander
from ..kernel import kernel
from .rules import CAPACITY, State
from .settings import EAT

SEARCH_STEPS = 30
SEARCH_CELLS = 2
"""An agent searches for so long, and so far, around its last meal."""
MOST_WASTED = 3

# What an agent remembers. A goal of −1 is none.
GOAL_X, GOAL_Y, MEAL_X, MEAL_Y, SEARCH_STEPS_LEFT = range(5)
MEMORY_SIZE = 5


@kernel
def scripted(state: State, radius: int, memories: Array, rng: Array, actions: Array) -> None:
    """Go to the best food in view, and eat when little is wasted. Else search around the last meal, and then roam."""
    for copy in range(len(actions)):
        food = state.food[copy]
        end = len(food) - radius
        for agent in range(actions.shape[1]):
            cell = state.cell[copy, agent]
            memory = memories[copy, agent]
            best_worth = 0.0
            best_dx = 0
            best_dy = 0
            for dx in range(-radius, radius + 1):
                for dy in range(-radius, radius + 1):
                    worth = food[cell[0] + dx, cell[1] + dy] / (0.1 + abs(dx) + abs(dy))
                    if worth > best_worth:
                        best_worth = worth
                        best_dx = dx
                        best_dy = dy
            sees_food = best_worth > 0
            if sees_food:
                memory[GOAL_X] = -1
                memory[MEAL_X] = cell[0] + best_dx
                memory[MEAL_Y] = cell[1] + best_dy
                memory[SEARCH_STEPS_LEFT] = SEARCH_STEPS
            if best_dx or best_dy:
                actions[copy, agent] = move_towards(best_dx, best_dy, rng, copy)
            elif sees_food and state.carried[copy, agent] + 2 * food[cell[0], cell[1]] <= CAPACITY + MOST_WASTED:
                actions[copy, agent] = EAT
            else:
                memory[SEARCH_STEPS_LEFT] -= 1
                needs_goal = memory[GOAL_X] < 0 or (memory[GOAL_X] == cell[0] and memory[GOAL_Y] == cell[1])
                if memory[SEARCH_STEPS_LEFT] > 0 and needs_goal:
                    for axis in range(2):
                        near_meal = memory[MEAL_X + axis] + random_int(rng, copy, -SEARCH_CELLS, SEARCH_CELLS + 1)
                        memory[GOAL_X + axis] = min(max(near_meal, radius), end - 1)
                actions[copy, agent] = wander(cell, memory, rng, copy, radius, end)
