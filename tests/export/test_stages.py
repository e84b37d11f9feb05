import numpy as np
import pytest
import torch
from toy_worlds import Cue

from covey.export.message_code import round_messages
from covey.export.quantise import quantise_weights
from covey.export.stages import export_stages, network_trial
from covey.export.verify import pack_verified
from covey.train.network.hgrn import Hgrn
from covey.train.network.shape import Shape

PASCALS = 101_325


class CueInPascals(Cue):
    def observe(self):
        return PASCALS + 10 * super().observe()


@pytest.mark.slow
def test_normalisation_travels_inside_the_stages_in_fp32_and_in_int8():
    torch.manual_seed(0)
    world = CueInPascals()
    network = Hgrn(Shape((3,), (3,), width=32, heads=1, head_width=32, exchanges=1, normalised=True))
    network.group(0).normaliser.mean.fill_(PASCALS)
    network.group(0).normaliser.inverse_scale.fill_(0.2)

    def verify(stages, **options):
        trial = network_trial(network, world, ["greedy"] * len(world.spec.groups), temperature=1)
        return pack_verified(world.spec, stages, [trial], choice="greedy", **options)

    exact = verify(export_stages(network))
    small = verify(
        quantise_weights(round_messages(exact.file, exact.messages), network.shape), precision="int8", limit=0.005
    )
    assert exact.gap < 1e-6 < small.gap
    scores = [np.frombuffer(vector.scores, "<f4") for vector in exact.file.vectors[0]]
    assert np.ptp(scores, axis=0).max() > 0.02  # the cues show in the scores, by far more than int8 may differ
