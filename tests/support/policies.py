"""Untrained policies, and the torch network's own answer for an episode."""

import numpy as np
import torch

from covey.export.build import build
from covey.export.sources import Trained
from covey.onboard.policy.choice import Chooser, agent_key
from covey.onboard.policy.loading import Policy
from covey.onboard.radio.model import Reception
from covey.sim_bridge.episodes import first_tick
from covey.train.learners.model import Model
from covey.train.network.routing import TickRouter
from covey.train.resolve import resolve
from covey.worlds.contract import HintedWorld

torch.set_num_threads(1)


def untrained(new_world, precision="fp32", **settings):
    world = new_world()
    torch.manual_seed(0)
    small = {"width": 16, "heads": 2, "head_width": 4, "note": 4, "symmetry": False}
    hints = world.training_hints() if isinstance(world, HintedWorld) and settings.get("aids", True) else None
    network = Model(resolve(small | settings), world.spec, hints).networks["policy"]
    with torch.no_grad():
        for name, weights in network.named_parameters():
            noise = 0.1 * torch.randn_like(weights)
            if "bias" in name or "head" in name:  # these start at or near zero, where they would hide a mistake
                weights.add_(noise)
    return network, Policy(build(Trained(network, world.spec, 1.0, {}), precision, new_world).file)


@torch.no_grad()
def torch_episode(network, manifest, world, episode, radio):
    """The batched network's scores [steps][agents] and actions [steps, agents]."""
    spec = world.spec
    first = first_tick(episode, spec.steps)
    group = torch.from_numpy(spec.membership())
    router = TickRouter(group, network.shape.attention_groups)
    reception = Reception(radio, network.shape.exchanges, np.array([first]))
    state = torch.zeros(1, spec.agents, network.shape.state_size)
    networks = zip(spec.groups, manifest.networks, strict=True)
    by_group = [Chooser(each, stored.choice, stored.temperature) for each, stored in networks]
    choosers = [by_group[number] for number in spec.membership()]
    scores = []
    actions = []
    world.reset(radio.seed, [episode])
    for tick in range(first, first + spec.steps):
        router.advance([reception.advance(world.neighbours())])
        output = network(network.preprocess(torch.from_numpy(world.observe()[0]), group)[None], state, group, router)
        state = output.state
        rows = [row[: spec.groups[its].actions] for row, its in zip(output.scores[0].numpy(), group, strict=True)]
        scores.append(rows)
        actions.append([int(choosers[n].choose(row, agent_key(radio.seed, n), tick)[0]) for n, row in enumerate(rows)])
        world.step(np.array(actions[-1:]))
    return scores, np.array(actions)
