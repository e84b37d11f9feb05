"""NVIDIA's TensorRT for RTX has a real parser and builder that need no GPU. It cannot run what it builds here."""

import tensorrt_rtx

from covey.onboard.policy.backends.tensor_rt.backend import CAPACITIES, stage_profile
from covey.onboard.policy.backends.tensor_rt.engines import build_engine
from covey.onboard.policy.backends.tensor_rt.half_precision import to_half


def build_every_stage(file, half):
    """The engines of a policy file's stages, with the settings and shapes that a node would use."""
    engines = []
    for group, network in enumerate(file.manifest.networks):
        inputs = file.manifest.world.groups[group].inputs
        for number, model in enumerate(file.stages[group]):
            profile = stage_profile(network.stages, number, 1, CAPACITIES[0] if number else inputs)
            engines.append(build_engine(tensorrt_rtx, to_half(model) if half else model, f"stage {number}", profile))
    return engines
