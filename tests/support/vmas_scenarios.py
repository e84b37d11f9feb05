"""A VMAS scenario as a user might write one."""

import torch
from vmas.simulator.core import Agent, World
from vmas.simulator.scenario import BaseScenario
from vmas.simulator.utils import ScenarioUtils


class Homing(BaseScenario):
    """Agents with noisy thrust are paid for being near the origin. An episode ends as the first leaves the map."""

    def make_world(self, batch_dim, device, **kwargs):
        n_agents = kwargs.pop("n_agents", 2)
        self.prize = kwargs.pop("prize", 1.0)
        ScenarioUtils.check_kwargs_consumed(kwargs)
        world = World(batch_dim, device)
        for number in range(n_agents):
            world.add_agent(Agent(f"uav_{number}", collide=False, u_range=[0.5, 2.0]))
        return world

    def reset_world_at(self, env_index=None):
        for agent in self.world.agents:
            agent.set_pos(2 * torch.rand(self.world.batch_dim, 2) - 1, batch_index=env_index)

    def process_action(self, agent):
        agent.action.u += torch.randn_like(agent.action.u)

    def observation(self, agent):
        return {"velocity": agent.state.vel, "position": agent.state.pos}

    def reward(self, agent):
        return -self.prize * agent.state.pos.norm(dim=-1)

    def done(self):
        return self.world.agents[0].state.pos.abs().amax(-1) > 1


def make_homing(wanted=True):
    assert wanted
    return Homing()
