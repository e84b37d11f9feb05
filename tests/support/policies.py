"""Untrained policies, and the torch network's own answer for an episode."""

import numpy as np
import torch

from covey.export.build import build
from covey.export.sources import Trained
from covey.onboard.policy.choice import agent_key, choose
from covey.onboard.policy.loading import Policy
from covey.onboard.radio.model import Reception
from covey.sim_bridge.episodes import first_tick
from covey.train.learners.model import Model
from covey.train.network.post import TickPost
from covey.train.settings import resolve
from covey.worlds.contract import HintedWorld

torch.set_num_threads(1)


def untrained(new_world, precision="fp32", **settings):
    world = new_world()
    torch.manual_seed(0)
    small = {"width": 16, "heads": 2, "head_width": 4, "note": 4, "symmetry": False}
    aids = world.training_hints() if isinstance(world, HintedWorld) and settings.get("aids", True) else None
    network = Model(resolve(small | settings), world.spec, aids).networks["policy"]
    with torch.no_grad():
        for name, weights in network.named_parameters():
            weights.add_(0.1 * torch.randn_like(weights) * ("bias" in name or "head" in name))
    return network, Policy(build(Trained(network, world.spec, 1.0, {}), precision, new_world).file)


@torch.no_grad()
def torch_episode(network, manifest, world, episode, radio):
    """The batched network's scores [steps][agents] and actions [steps, agents]."""
    spec, first = world.spec, first_tick(episode, world.spec.steps)
    group = torch.from_numpy(spec.membership())
    post, reception = TickPost(group, network.shape.pools), Reception(radio, network.shape.exchanges, np.array([first]))
    state, scores, actions = torch.zeros(1, spec.agents, network.shape.state), [], []
    world.reset(radio.seed, [episode])
    for tick in range(first, first + spec.steps):
        post.advance([reception.advance(world.neighbours())])
        output = network(network.sense(torch.from_numpy(world.observe()[0]), group)[None], state, group, post)
        state = output.state
        scores.append(
            [row[: spec.groups[its].actions] for row, its in zip(output.scores[0].numpy(), group, strict=True)]
        )
        actions.append(
            [int(choose(manifest, row, agent_key(radio.seed, n), tick)[0]) for n, row in enumerate(scores[-1])]
        )
        world.step(np.array(actions[-1:]))
    return scores, np.array(actions)
