"""UAV-MBS's hand-made input features: a fixed linear map that shrinks the sparse observation to a few rings."""

from functools import cache

import numpy as np

from ...onboard.tasks.uav_mbs import BITS, visible_offsets
from ..contract import Array, TrainingHints
from ..grid_hints import observation_slices
from ..kernel import kernel
from ..layout import DIRECTIONS, RING, SCALAR, bumps, squared_distances_to_ring
from .privileged import BELIEF, PRIVILEGED, coverage_gain
from .settings import UavMbsSettings

FEATURE_RINGS = 10
FEATURES = RING * FEATURE_RINGS + SCALAR * 3
ACTIONS = RING * 2 + SCALAR
"""Full thrust, half thrust, and none."""


@cache
def make_hints(r_cov: int, r_obs: int, size: int) -> TrainingHints:
    """The features leave out the agent's index, so a policy that reads them flies the same under any numbering."""
    group = UavMbsSettings(r_cov=r_cov, r_obs=r_obs, size=size).spec().groups[0]
    offsets = visible_offsets(r_obs)
    has_mirror_image = (offsets.min(axis=1) > -r_obs)[:, None]  # two cells of the view have none, and are left out
    squared_distance = squared_distances_to_ring(offsets, 0)[:, :1]

    # The last two columns give the UAV's cell. Each part of the observation gets a view of its rows.
    weights = np.zeros((group.inputs, FEATURES.size + 2))
    bias = np.zeros(FEATURES.size + 2)
    part = {name: weights[rows] for name, rows in observation_slices(group).items()}
    part["x"][:, -2] = 2.0 ** np.arange(BITS)
    part["y"][:, -1] = 2.0 ** np.arange(BITS)

    def around(radius: float, sigma: float) -> Array:
        """A ring of bumps, whose sizes are shares of R_obs."""
        return np.asarray(bumps(offsets, radius * r_obs, sigma * r_obs) * has_mirror_image)

    ring = [slice(RING.size * number, RING.size * (number + 1)) for number in range(FEATURE_RINGS)]
    part["pois"][:, ring[0]] = 0.6 * coverage_gain(offsets, 0.2 * r_cov, r_cov) * has_mirror_image
    part["pois"][:, ring[1]] = 0.4 * coverage_gain(offsets, 0.5 * r_cov, r_cov) * has_mirror_image
    part["pois"][:, ring[2]] = 0.6 * around(0.4, 0.22)
    part["pois"][:, ring[3]] = 0.7 * around(0.9, 0.26)
    part["uavs"][:, ring[4]] = 1.5 * around(0.4, 0.25)
    part["uavs"][:, ring[5]] = 1.5 * around(0.9, 0.3)
    wall_bumps = around(0.8, 0.35)
    part["walls"][:, ring[6]] = wall_bumps / wall_bumps.sum(axis=0)
    part["velocity"][:, ring[7]] = 1.5 * DIRECTIONS.T
    weights[:, ring[8]] = weights[:, -2:] @ DIRECTIONS.T / (size / 2)  # the offset from the map's centre
    bias[ring[8]] = -(r_obs + (size - 1) / 2) * DIRECTIONS.sum(axis=1) / (size / 2)
    part["pois"][:, ring[9]] = 0.7 * around(0.7, 0.2)

    # The three scalars count the covered PoIs, the visible PoIs and the visible UAVs.
    scalar = RING.size * FEATURE_RINGS
    part["pois"][:, [scalar]] = 0.25 * (squared_distance <= r_cov**2) * has_mirror_image
    part["pois"][:, [scalar + 1]] = 0.2 * has_mirror_image
    part["uavs"][:, [scalar + 2]] = 0.7 * has_mirror_image
    bias[:-2] -= part["uavs"][squared_distance.argmin(), :-2]  # a UAV always sees itself
    weights[np.abs(weights) < 1e-4] = 0
    return TrainingHints(
        feature_weights=(weights.astype(np.float32),),
        feature_biases=(bias.astype(np.float32),),
        features=FEATURES,
        actions=(ACTIONS,),
        belief=BELIEF,
        privileged=PRIVILEGED,
    )


@kernel
def apply_feature_map(index: Array, value: Array, count: Array, weights: Array, bias: Array, out: Array) -> None:
    """Sparse observations, as `list_observations` writes them -> features."""
    for copy in range(out.shape[0]):
        for uav in range(out.shape[1]):
            for feature in range(len(bias)):
                out[copy, uav, feature] = bias[feature]
            for entry in range(count[copy, uav]):
                row = np.uint32(index[copy, uav, entry])
                amount = value[copy, uav, entry]
                for feature in range(len(bias)):
                    out[copy, uav, feature] += amount * weights[row, feature]
