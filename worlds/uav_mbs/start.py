"""Where the ground users and the UAVs are when an episode of UAV-MBS starts."""

from typing import NamedTuple

import numpy as np

from ..contract import Array
from .settings import UavMbsSettings

CLUSTER_SIGMA_CELLS = 20.0
CLUSTER_GAP_CELLS = 50.0


class Start(NamedTuple):
    """Positions are in [0, 1]²."""

    pois: Array  # [pois, 2]
    uavs: Array  # [uavs, 2]
    headings: Array  # [uavs, 2]: the unit vectors on which the scripted UAVs set out


def draw_start(settings: UavMbsSettings, random: np.random.Generator) -> Start:
    """The PoIs lie in random clusters. They are drawn even for a site, so that the UAVs start alike on any."""
    centres = _draw_cluster_centres(settings, random)
    scatter = random.normal(0, CLUSTER_SIGMA_CELLS / settings.size, (settings.pois, 2))
    pois = np.clip(centres[np.arange(settings.pois) % settings.clusters] + scatter, 0, 1)
    uavs = random.uniform(0.1, 0.9, (settings.agents, 2))
    angles = random.uniform(0, 2 * np.pi, settings.agents)
    return Start(pois, uavs, np.stack([np.cos(angles), np.sin(angles)], axis=1))


def _draw_cluster_centres(settings: UavMbsSettings, random: np.random.Generator) -> Array:
    centres = random.uniform(0.15, 0.85, (settings.clusters, 2))
    for attempt in range(1000):  # a crowded map keeps its last draw
        gaps = np.linalg.norm(centres[:, None] - centres, axis=-1) * settings.size
        too_close = np.tril(gaps < CLUSTER_GAP_CELLS, -1).any(axis=1)
        if not too_close.any():
            break
        # Drawing all again is unbiased, but never ends with many clusters. So later attempts draw only the close ones.
        again = too_close | (attempt < 30)
        centres[again] = random.uniform(0.15, 0.85, (again.sum(), 2))
    return centres
