"""A PyG network for the `navigation` world, exported unchanged and flown as one process for each UAV.

    python examples/pyg_network.py

Or, from this folder:

    covey export pyg_network:make --out pyg.covey
    covey hil pyg.covey
"""

import torch
from torch import nn
from torch_geometric.nn import GATv2Conv

from covey.export import export_module
from covey.sim_bridge import evaluate, fly

INPUTS = 8
"""The position, the velocity, the goal and the way to the goal, each as (x, y)."""
WIDTH = 32


class Navigator(nn.Module):
    """Attends to its neighbours by their relative positions, remembers in a GRU, and gives a velocity."""

    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(4, WIDTH), nn.ReLU())
        self.attend = GATv2Conv(WIDTH, WIDTH // 4, heads=4, edge_dim=2)
        self.memory = nn.GRUCell(2 * WIDTH, WIDTH)
        self.steer = nn.Linear(WIDTH, 2)

    def forward(self, observation, edge_index, state):
        position, velocity, _, to_goal = observation.split(2, dim=1)
        sender, receiver = edge_index
        own = self.encode(torch.cat([velocity, to_goal], dim=1))
        heard = self.attend(own, edge_index, edge_attr=position[sender] - position[receiver])
        state = self.memory(torch.cat([own, heard], dim=1), state)
        return torch.tanh(to_goal + self.steer(state)), state


def make():
    """The arguments of `export_module`. These weights are random: load your trained ones here."""
    torch.manual_seed(0)
    network = Navigator().eval()
    observation = torch.randn(3, INPUTS)
    edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    state = torch.zeros(3, WIDTH)
    return {"network": network, "example": (observation, edge_index, state), "world": "navigation"}


if __name__ == "__main__":
    print(export_module(out="pyg.covey", **make()))
    print("Reward in one process:", evaluate("pyg.covey", episodes=2, loss=0.3)["reward"])
    print("Reward as processes:  ", fly("pyg.covey", episodes=2, loss=0.3)["reward"])
