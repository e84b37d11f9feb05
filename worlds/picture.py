"""Draws a built-in world's first copy as an image, for PettingZoo's `render()`."""

import itertools

import numpy as np

from . import world_settings
from .contract import Array, World

IMAGE_PIXELS = 480
"""The image's side is about this long, or one pixel a cell if that is more."""
CELL_M = 0.15
"""A world in metres is drawn in cells of this size."""
BACKGROUND = 255
GROUP_COLOURS = (0, 0, 0), (200, 30, 30), (30, 70, 200)
THING_COLOURS = (0, 158, 115), (230, 159, 0), (86, 180, 233), (204, 121, 167)
"""The colours of the kinds of thing in a scene, in turn. People with colour blindness can tell them apart."""


def draw_world(world: World) -> Array:
    """An RGB image [height, width, 3] with north up, in which each thing and each agent fills its cell."""
    settings = world_settings(world.spec.name, world.spec.settings)
    cell = CELL_M if world.in_metres else 1
    cells_across = int(settings.size / cell) + 1 if world.in_metres else settings.cells_across
    cells = np.full((cells_across, cells_across, 3), BACKGROUND, np.uint8)
    for things, colour in zip(world.scene().values(), itertools.cycle(THING_COLOURS)):
        x, y = (things[:, :2] / cell).astype(int).T
        cells[y, x] = colour
    x, y = (world.positions()[0] / cell).astype(int).T
    cells[y, x] = np.take(GROUP_COLOURS, world.spec.membership(), axis=0, mode="wrap")
    scale = max(1, IMAGE_PIXELS // cells_across)
    return cells[::-1].repeat(scale, axis=0).repeat(scale, axis=1)
