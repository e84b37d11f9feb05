"""How long `covey export` takes for users' networks of a million weights, and what 8-bit messages do to the score.

python benchmarks/export.py [time] [messages]
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from commands import covey
from torch import nn
from torch_geometric.nn import GATv2Conv, GCNConv

from covey.export import export_run
from covey.onboard import load_policy
from covey.onboard.radio.model import Radio
from covey.sim_bridge.episodes import world_for
from covey.sim_bridge.scoring import play_episodes
from covey.worlds.summary import estimate

HERE = Path(__file__).resolve().parent
INPUTS = 64
PAIRED_EPISODES = 1000


class GraphNetwork(nn.Module):
    def __init__(self, make_layer, width):
        super().__init__()
        self.encode = nn.Linear(INPUTS, width)
        self.convolutions = nn.ModuleList([make_layer(width), make_layer(width)])
        self.memory = nn.GRUCell(width, width)
        self.head = nn.Linear(width, 2)

    def forward(self, observation, graph, state):
        hidden = self.encode(observation).relu()
        for convolution in self.convolutions:
            hidden = hidden + convolution(hidden, graph).relu()
        state = self.memory(hidden, state)
        return self.head(state), state


class DenseAttention(nn.MultiheadAttention):
    def forward(self, hidden, graph):
        return super().forward(hidden, hidden, hidden, attn_mask=~graph, need_weights=False)[0]


def arguments(make_layer, width, is_dense=False):
    network = GraphNetwork(make_layer, width).eval()
    links = torch.ones(4, 4, dtype=torch.bool)
    example = torch.randn(4, INPUTS), links if is_dense else links.nonzero().T, torch.zeros(4, width)
    return {"network": network, "example": example, "layers": list(network.convolutions)}


gatv2 = partial(arguments, lambda width: GATv2Conv(width, width // 4, heads=4), 316)
gcn = partial(arguments, lambda width: GCNConv(width, width), 352)
attention = partial(arguments, lambda width: DenseAttention(width, 4), 268, is_dense=True)


def time_exports(folder):
    """Each is a new process, so the time includes the imports."""
    os.chdir(HERE)
    for name in "gatv2", "gcn", "attention":
        weights = sum(tensor.numel() for tensor in globals()[name]()["network"].parameters())
        result = covey("export", f"export:{name}", "--out", folder / f"{name}.covey")
        print(
            f"{name}: {weights:,} weights, {result['exchanges']} exchanges, {result['seconds']:.1f} s, "
            f"{result['peak_mb']:.0f} MB"
        )


def compare_messages(folder):
    """The shipped UAV-MBS policy, beside its checkpoint's exact export."""
    export_run(HERE.parent / "docs/results/uav-mbs.safetensors", folder / "exact.covey")
    policies = load_policy(folder / "exact.covey"), load_policy("uav-mbs")
    new_world = partial(world_for, policies[0].manifest)
    exact, rounded = (play_episodes(policy, new_world, PAIRED_EPISODES, Radio())["cfe"] for policy in policies)
    sizes = " in place of ".join(str(policy.manifest.message_bytes[0]) for policy in reversed(policies))
    print(f"CFE {estimate(exact)} changes by {estimate(rounded - exact)} with messages of {sizes} bytes")


if __name__ == "__main__":
    parts = {"time": time_exports, "messages": compare_messages}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
