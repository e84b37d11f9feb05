"""Networks as a lab might write them. Each in EXACT can be cut exactly; each in INEXACT must be refused."""

import random
from dataclasses import dataclass

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.nn import functional
from torch_geometric.utils import add_self_loops, degree, dense_to_sparse, scatter, softmax

INPUTS = 10
WIDTH = 8


class Net(nn.Module):
    """A network made of a forward function and the layers that it uses."""

    def __init__(self, compute, **members):
        super().__init__()
        self.compute = compute
        self.encode = nn.Linear(INPUTS, WIDTH)
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, observation, graph, *state):
        return self.compute(self, observation, graph, *state)


class Layer(nn.Module):
    """A hand-written layer, which the tests name in `layers`."""

    def __init__(self, compute):
        super().__init__()
        self.compute = compute
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH)
        self.pair = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x, graph):
        return self.compute(self, x, graph)


@dataclass
class Case:
    make: object
    matrix: bool = False
    self_links: bool = False
    state: object = None
    """Gives a zero state for a number of agents."""
    messages: tuple = (WIDTH,)
    """The numbers in each exchange's message."""
    refusal: str = ""
    training: bool = False
    named: bool = True

    def arguments(self, agents=4):
        """The network, the example and the layers."""
        torch.manual_seed(0)
        network = self.make().train(self.training)
        example = [torch.randn(agents, INPUTS), self.graph(torch.eye(agents, dtype=torch.bool).roll(1, 1))]
        if self.state:
            example.append(self.state(agents))
        graph_layers = (Layer, pyg.DenseGCNConv, pyg.DenseSAGEConv, pyg.DenseGATConv, nn.MultiheadAttention)
        layers = [member for member in network.modules() if isinstance(member, graph_layers) and self.named]
        return network, tuple(example), layers

    def graph(self, hears):
        links = hears.clone().fill_diagonal_(self.self_links)
        return links if self.matrix else links.T.nonzero().T


def through(layer, **case):
    """An encoder, then one graph layer."""
    return Case(lambda: Net(lambda net, x, graph: net.conv(net.encode(x).tanh(), graph), conv=layer()), **case)


def by_hand(compute, **case):
    return through(lambda: Layer(compute), **case)


def on_matrix(compute, **case):
    return by_hand(compute, matrix=True, **case)


def after_conv(compute, members=dict, **case):
    """`compute(net, hidden, observation)` follows a graph layer."""

    def forward(net, x, graph):
        return compute(net, net.conv(net.encode(x), graph), x)

    return Case(lambda: Net(forward, conv=pyg.GraphConv(WIDTH, WIDTH), **members()), **case)


def mlp(inputs):
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))


def two_layers(net, x, graph):
    first = net.first(net.encode(x), graph).relu()
    return net.second(first, graph) + first


def stacked(layer, **case):
    return Case(lambda: Net(two_layers, first=layer(), second=layer()), **case)


def called_twice(net, x, graph):
    return net.conv(net.conv(net.encode(x), graph).tanh(), graph)


def offsets_outside(net, x, graph):
    sender, receiver = graph
    offset = x[sender, :2] - x[receiver, :2]
    features = torch.cat([offset, offset.norm(dim=1, keepdim=True)], 1)
    return net.second(net.first(net.encode(x), graph, features).relu(), graph, features)


def weighted_by_distance(net, x, graph):
    ends = x[:, :2][graph]
    return net.conv(net.encode(x), graph, torch.exp(-(ends[0] - ends[1]).square().sum(1)))


def near_links_only(net, x, graph):
    distance = (x[graph[0], :2] - x[graph[1], :2]).norm(dim=1)
    return net.conv(net.encode(x), graph[:, distance < 1.5])


class OffsetsInside(pyg.MessagePassing):
    def __init__(self):
        super().__init__(aggr="max")
        self.mlp = mlp(WIDTH + 2)

    def forward(self, x, position, graph):
        return self.propagate(graph, x=x, position=position)

    def message(self, x_j, position_i, position_j):
        return self.mlp(torch.cat([x_j, position_j - position_i], 1))


def with_gru_cell(net, x, graph, state):
    state = net.memory(net.conv(net.encode(x), graph), state)
    return state[:, :3], state


def with_sequence_layer(net, x, graph, state):
    output, state = net.memory(net.encode(x)[None], state)
    return net.conv(output[0], graph), state


def with_two_cells(net, x, graph, state):
    first = net.first(net.encode(x), state[0])
    second = net.second(net.conv(first[0], graph), state[1])
    return second, [first, second]


def sends_its_state(net, x, graph, state):
    state.mul_(0.5).add_(net.encode(x)).add_(net.conv(state.tanh(), graph))
    return x, state


def writes_in_place(net, hidden, x):
    output = torch.zeros(len(x), 5)
    output[:, :2] = hidden[:, :2]
    output[:, 2] += hidden.sum(1)
    output[:, 3:].fill_(2)
    output[output > 1.5] = -1
    offset = torch.tensor([1.0, 2.0, 3.0, 4.0, 5.0])
    offset *= 2
    return output.relu_() + offset


def keeps_a_copy_and_pools_for_its_critic(net, hidden, x):
    net.last_hidden = hidden
    net.value = hidden.mean(0)
    return hidden


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.sign()


def image_encoder():
    convolutions = [nn.Unflatten(1, (2, 5, 1)), nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.GELU()]
    return nn.Sequential(*convolutions, nn.MaxPool2d((2, 1)), nn.Flatten(), nn.BatchNorm1d(8), nn.Dropout())


def own_entities(net, x, graph):
    entities = x.view(-1, 5, 2)
    return net.entities(entities).flatten(1)


def scatter_attention(layer, x, graph):
    graph, _ = add_self_loops(graph, num_nodes=len(x))
    sender, receiver = graph
    weights = softmax((layer.query(x)[receiver] * layer.key(x)[sender]).sum(1), receiver)
    return torch.zeros_like(x).index_add_(0, receiver, weights[:, None] * x[sender])


def counted_mean(layer, x, graph):
    total = torch.zeros_like(x).index_put_((graph[1],), x[graph[0]], accumulate=True)
    return total / torch.bincount(graph[1], minlength=len(x)).clamp(min=1)[:, None]


def builds_a_matrix(layer, x, graph):
    links = torch.zeros(len(x), len(x))
    links[graph[1], graph[0]] = 1
    return links @ x


def matrix_mean(layer, x, graph):
    links = graph.float()
    return layer.query(links @ x / links.sum(1, keepdim=True).clamp(min=1))


def attention_scores(layer, x):
    return layer.query(x) @ layer.key(x).T


def matrix_attention(layer, x, graph, masked=-torch.inf):
    return attention_scores(layer, x).masked_fill(~graph, masked).softmax(-1) @ x


def matrix_heads(layer, x, graph):
    """As in DGN, the paper that HGRN builds on."""
    query, key, value = (part.view(len(x), 2, -1).transpose(0, 1) for part in (layer.query(x), layer.key(x), x))
    links = graph.float()
    weights = (query @ key.transpose(1, 2) * links - 9e15 * (1 - links)).softmax(2) * links
    return (weights @ value).transpose(0, 1).reshape(len(x), -1)


def matrix_pairs(layer, x, graph):
    agents = len(x)
    pairs = torch.cat([x.repeat_interleave(agents, 0), x.repeat(agents, 1)], 1)
    return (layer.pair(pairs).tanh().view(agents, agents, -1) * graph[..., None]).sum(1)


def textbook_gcn(layer, x, graph):
    links = graph.float() + torch.eye(len(x))
    scale = torch.diag(links.sum(1) ** -0.5)
    return scale @ links @ scale @ layer.key(x)


def matrix_maximum(layer, x, graph):
    links = graph.clone().fill_diagonal_(True)
    return torch.where(links[..., None], x[None] - x[:, None], -torch.inf).max(1).values


def matrix_distances(layer, x, graph):
    return torch.einsum("ij,jf->if", torch.exp(-torch.cdist(x[:, :2], x[:, :2])) * graph, x)


def torch_attention(net, x, graph):
    hidden = net.encode(x)
    return net.attend(hidden, hidden, hidden, attn_mask=~graph, need_weights=False)[0]


def checks_its_values(net, hidden, x):
    assert not hidden.isnan().any(), f"{hidden} holds NaN"
    spread = net.log_spread.exp().expand_as(hidden)
    return torch.distributions.Categorical(logits=hidden).logits + torch.distributions.Normal(hidden, spread).mean


def commnet(layer, x, graph):
    others = functional.normalize(graph.float() * (1 - torch.eye(len(x))), p=1, dim=1)
    return torch.tanh(layer.query(x) + layer.key(others @ x))


def graph_filter(layer, x, graph):
    """Two taps of a shift operator, with the agents along the last axis."""
    shifted = x.T @ graph.float().T
    return layer.query(shifted.T) + layer.key((shifted @ graph.float().T).T)


def with_offsets(layer, **case):
    def forward(net, x, graph):
        return net.conv(net.encode(x), graph, x[graph[0], :2] - x[graph[1], :2])

    return Case(lambda: Net(forward, conv=layer()), **case)


def zeros(*layers):
    return lambda agents: torch.zeros(*layers, agents, WIDTH)


EXACT = {
    "gatv2": through(lambda: pyg.GATv2Conv(WIDTH, 6, heads=3)),
    "gat": through(lambda: pyg.GATConv(WIDTH, 2, heads=2, concat=False), self_links=True, messages=(4,)),
    "graph-conv": through(lambda: pyg.GraphConv(WIDTH, 4)),
    "sage": stacked(lambda: pyg.SAGEConv(WIDTH, WIDTH), messages=(WIDTH, WIDTH)),
    "gin": through(lambda: pyg.GINConv(mlp(WIDTH), train_eps=True), self_links=True),
    "edge-conv": through(lambda: pyg.EdgeConv(mlp(2 * WIDTH))),
    "transformer-conv": through(lambda: pyg.TransformerConv(WIDTH, 8, heads=2, beta=True)),
    "gcn": through(lambda: pyg.GCNConv(WIDTH, 3), messages=(1, 4)),
    "two-gcns": stacked(lambda: pyg.GCNConv(WIDTH, WIDTH), self_links=True, messages=(1, WIDTH + 1, WIDTH + 1)),
    "several-aggregations": through(lambda: pyg.SAGEConv(WIDTH, 4, aggr=["min", "std", "softmax", "mul"])),
    "target-to-source": through(lambda: pyg.GraphConv(WIDTH, 4, flow="target_to_source")),
    "two-hops": through(lambda: pyg.TAGConv(WIDTH, 4, K=2), messages=(1, WIDTH + 1, WIDTH + 1)),
    "called-twice": Case(lambda: Net(called_twice, conv=pyg.GATv2Conv(WIDTH, WIDTH)), messages=(WIDTH, WIDTH)),
    "offsets-outside": Case(
        lambda: Net(
            offsets_outside,
            first=pyg.GATv2Conv(WIDTH, 4, edge_dim=3),
            second=pyg.TransformerConv(4, 4, edge_dim=3),
        ),
        messages=(4 + 2, 4 + 2),
    ),
    "offsets-inside": Case(
        lambda: Net(lambda net, x, graph: net.conv(net.encode(x)[:, :8], x[:, :2], graph), conv=OffsetsInside()),
        messages=(INPUTS,),
    ),
    "weighted-gcn": Case(
        lambda: Net(weighted_by_distance, conv=pyg.GCNConv(WIDTH, 3)), self_links=True, messages=(2, 3 + 2 + 1)
    ),
    "near-links-only": Case(lambda: Net(near_links_only, conv=pyg.SAGEConv(WIDTH, 4)), messages=(INPUTS,)),
    "gine": with_offsets(lambda: pyg.GINEConv(mlp(WIDTH), edge_dim=2), messages=(INPUTS,)),
    "nn-conv": with_offsets(lambda: pyg.NNConv(WIDTH, 2, nn.Linear(2, 2 * WIDTH), aggr="mean"), messages=(INPUTS,)),
    "pna": through(lambda: pyg.PNAConv(WIDTH, WIDTH, ["mean", "std"], ["amplification"], torch.tensor([1, 2, 3]))),
    "pyg-model": through(lambda: pyg.GAT(WIDTH, 8, 2, jk="max", norm="batch_norm", dropout=0.1), messages=(8, 8)),
    "gru-cell": Case(
        lambda: Net(with_gru_cell, conv=pyg.SAGEConv(WIDTH, WIDTH), memory=nn.GRUCell(WIDTH, WIDTH)), state=zeros()
    ),
    "gru-of-as-many-layers-as-agents": Case(
        lambda: Net(with_sequence_layer, conv=pyg.SAGEConv(WIDTH, 3), memory=nn.GRU(WIDTH, WIDTH, 4)), state=zeros(4)
    ),
    "lstm": Case(
        lambda: Net(with_sequence_layer, conv=pyg.SAGEConv(WIDTH, 3), memory=nn.LSTM(WIDTH, WIDTH, 2)),
        state=lambda agents: (zeros(2)(agents), zeros(2)(agents)),
    ),
    "nested-state": Case(
        lambda: Net(
            with_two_cells,
            conv=pyg.SAGEConv(WIDTH, WIDTH),
            first=nn.LSTMCell(WIDTH, WIDTH),
            second=nn.GRUCell(WIDTH, WIDTH),
        ),
        state=lambda agents: [(zeros()(agents), zeros()(agents)), zeros()(agents)],
    ),
    "sends-its-state": Case(lambda: Net(sends_its_state, conv=pyg.SAGEConv(WIDTH, WIDTH)), state=zeros()),
    "no-exchange": Case(lambda: Net(lambda net, x, graph: net.encode(x).tanh()), messages=()),
    "image": Case(lambda: Net(lambda net, x, graph: net.image(x), image=image_encoder()), messages=()),
    "own-entities": Case(
        lambda: Net(own_entities, entities=nn.TransformerEncoderLayer(2, 1, 4, batch_first=True)), messages=()
    ),
    "writes-in-place": after_conv(writes_in_place),
    "unused-pooling": after_conv(keeps_a_copy_and_pools_for_its_critic),
    "custom-function": after_conv(lambda net, hidden, x: StraightThrough.apply(hidden) + hidden),
    "one-number-each": after_conv(lambda net, hidden, x: hidden.sum(1, keepdim=True).squeeze()),
    "looks-up-a-table": after_conv(
        lambda net, hidden, x: net.table(hidden.argmax(1)) + hidden.topk(2).values[:, 1:],
        lambda: {"table": nn.Embedding(WIDTH, 3)},
    ),
    "one-hot": after_conv(lambda net, hidden, x: functional.one_hot(hidden.argmax(1), WIDTH).float()),
    "checks-its-values": after_conv(checks_its_values, lambda: {"log_spread": nn.Parameter(torch.zeros(WIDTH))}),
    "scripted-part": after_conv(lambda net, h, x: net.head(h), lambda: {"head": torch.jit.script(mlp(WIDTH))}),
    "commnet": on_matrix(commnet),
    "graph-filter": on_matrix(graph_filter, messages=(WIDTH, WIDTH)),
    "scatter-by-hand": by_hand(scatter_attention),
    "counted-mean": by_hand(counted_mean),
    "builds-a-matrix": by_hand(builds_a_matrix),
    "matrix-mean": on_matrix(matrix_mean),
    "matrix-attention": on_matrix(matrix_attention, self_links=True),
    "matrix-heads": on_matrix(matrix_heads),
    "matrix-pairs": on_matrix(matrix_pairs),
    "matrix-maximum": on_matrix(matrix_maximum),
    "matrix-distances": on_matrix(matrix_distances),
    "matrix-transposed": on_matrix(lambda layer, x, graph: graph.float().T @ x),
    "textbook-gcn": on_matrix(textbook_gcn, messages=(1, WIDTH + 1)),
    "torch-attention": Case(
        lambda: Net(torch_attention, attend=nn.MultiheadAttention(WIDTH, 2)), matrix=True, self_links=True
    ),
    "dense-gcn": Case(
        lambda: Net(lambda net, x, graph: net.conv(x, graph.float()), conv=pyg.DenseGCNConv(INPUTS, 3)),
        matrix=True,
        messages=(1, 4),
    ),
    "matrix-to-pyg": Case(
        lambda: Net(
            lambda net, x, graph: net.conv(net.encode(x), *dense_to_sparse(graph.T.float())),
            conv=pyg.GraphConv(WIDTH, 3),
        ),
        matrix=True,
    ),
}


def hidden_tensor(net, hidden, x):
    previous = getattr(net, "previous", None)
    net.previous = hidden
    return hidden if previous is None or previous.shape != hidden.shape else hidden + 1e-9 * previous


def hidden_counter(net, hidden, x):
    net.calls = getattr(net, "calls", 0) + 1
    return hidden * 2 if net.calls > 10_000 else hidden


def hidden_buffer(net, hidden, x):
    net.scale.data.mul_(1.0001)
    return hidden * net.scale


def hidden_in_a_closure():
    calls = []

    def compute(net, hidden, x):
        calls.append(None)
        return hidden + 1e-9 * len(calls)

    return compute


def out_degree(layer, x, graph):
    sender, receiver = graph
    return scatter(x[sender] / degree(sender, len(x))[sender, None], receiver, dim_size=len(x))


def loops_over_agents(layer, x, graph):
    return torch.stack([(x * row[:, None]).sum(0) for row in graph])


def selects_agents(net, hidden, x):
    leaders = x[:, 0] > 0
    hidden[leaders] = hidden[leaders].tanh()
    return hidden


def branches_on_a_rare_selection(net, hidden, x):
    return -hidden if len(x[x[:, 0] > 1e9]) else hidden


def branches_on_rare_links(layer, x, graph):
    rare = graph[:, x[graph[0], 0] > 1e9]
    return scatter(x[rare[0]], rare[1], dim_size=len(x)) if rare.numel() else x


def branch_that_fails_if_forced(net, hidden, x):
    rare = x[:, 0] > 1e9
    return hidden - hidden[rare].max() if rare.any() else hidden


INEXACT = {
    "rare-selection": after_conv(branches_on_a_rare_selection, refusal="selects some agents"),
    "rare-links": by_hand(branches_on_rare_links, refusal="none passed"),
    "branch-that-fails-if-forced": after_conv(branch_that_fails_if_forced, refusal="Use torch.where"),
    "dueling-head-over-the-batch": after_conv(lambda net, h, x: h - h.mean(), refusal="`mean` pools"),
    "mean-of-all": after_conv(lambda net, h, x: h - h.mean(0), refusal=r"user_networks.py:\d+, `mean` pools"),
    "pooling-behind-a-shut-gate": after_conv(lambda net, h, x: h + (h.sum(0) - 1e9).relu(), refusal="`sum` pools"),
    "pooling-of-zeros": after_conv(lambda net, h, x: h + (h - 1e9).relu().cumsum(0), refusal="`cumsum` pools"),
    "softmax-over-agents": after_conv(lambda net, h, x: h.softmax(0), refusal="`softmax` pools"),
    "global-pool": after_conv(lambda net, h, x: h + pyg.global_max_pool(h, None), refusal="`max` pools"),
    "graph-norm": after_conv(
        lambda net, h, x: net.norm(h), lambda: {"norm": pyg.LayerNorm(WIDTH)}, refusal=r"`norm` \(LayerNorm\).* pools"
    ),
    "batch-norm": after_conv(
        lambda net, h, x: net.norm(h),
        lambda: {"norm": nn.BatchNorm1d(WIDTH)},
        training=True,
        refusal=r"`norm` \(BatchNorm1d\).* statistics over all agents",
    ),
    "batch-norm-without-running-statistics": after_conv(
        lambda net, h, x: net.norm(h),
        lambda: {"norm": nn.BatchNorm1d(WIDTH, track_running_stats=False)},
        refusal=r"`norm` \(BatchNorm1d\).* statistics over all agents",
    ),
    "dropout": after_conv(
        lambda net, h, x: net.drop(h), lambda: {"drop": nn.Dropout(1e-9)}, training=True, refusal=r"`drop`.*eval\(\)"
    ),
    "functional-dropout": after_conv(lambda net, h, x: functional.dropout(h), refusal="`dropout` draws random"),
    "attention-dropout": through(
        lambda: pyg.GATv2Conv(WIDTH, 4, dropout=0.1), training=True, refusal=r"`conv` \(GATv2Conv\).*dropout"
    ),
    "python-random": after_conv(lambda net, h, x: -h if random.random() < 1e-9 else h, refusal="random numbers"),
    "numpy": after_conv(lambda net, h, x: torch.from_numpy(np.tanh(h.numpy())), refusal="`numpy` takes values out"),
    "agent-index": after_conv(lambda net, h, x: h + torch.arange(len(x))[:, None], refusal="agent's index"),
    "agent-embedding": after_conv(
        lambda net, h, x: h + net.table(torch.arange(len(x))),
        lambda: {"table": nn.Embedding(1000, WIDTH)},
        refusal=r"`table` \(Embedding\).*agent's index",
    ),
    "weights-for-each-agent": after_conv(
        lambda net, h, x: h + net.bias, lambda: {"bias": torch.randn(4, WIDTH)}, refusal="fails for 11 agents"
    ),
    "leader": after_conv(lambda net, h, x: h - h[0], refusal="agent's index"),
    "next-agent": after_conv(lambda net, h, x: h.roll(1, 0), refusal="`roll` depends on an agent's index"),
    "first-2000-agents": after_conv(lambda net, h, x: h[:2000], refusal="agent's index"),
    "reshape-across-agents": after_conv(lambda net, h, x: h.view(WIDTH, -1).T, refusal="`view` mixes up"),
    "number-of-agents": after_conv(lambda net, h, x: h + 1e-9 * len(x), refusal="number of agents"),
    "number-of-links": by_hand(lambda layer, x, graph: x * (1 + graph.shape[1]), refusal="number of agents or links"),
    "data-branch": after_conv(lambda net, h, x: -h if h.max() > 1e9 else h, refusal="Use torch.where"),
    "selects-agents": after_conv(selects_agents, refusal="selects some agents.*torch.where"),
    "hidden-tensor": after_conv(hidden_tensor, refusal="attribute `previous` keeps a hidden state"),
    "hidden-counter": after_conv(hidden_counter, refusal="attribute `calls` changes"),
    "hidden-buffer": after_conv(hidden_buffer, lambda: {"scale": torch.ones(1)}, refusal="attribute `scale` changes"),
    "hidden-in-a-closure": after_conv(hidden_in_a_closure(), refusal="differs between two calls"),
    "cached-gcn": through(lambda: pyg.GCNConv(WIDTH, 4, cached=True), refusal=r"`conv` \(GCNConv\).*cached=False"),
    "agents-as-a-sequence": after_conv(
        lambda net, h, x: net.memory(h)[0], lambda: {"memory": nn.GRU(WIDTH, 3)}, refusal=r"`memory` \(GRU\).*sequence"
    ),
    "out-degree": by_hand(out_degree, refusal="which agents hear this one"),
    "links-made-mutual": by_hand(
        lambda layer, x, graph: scatter_attention(layer, x, torch.cat([graph, graph.flip(0)], 1)),
        refusal="which agents hear this one",
    ),
    "lower-index-first": by_hand(
        lambda layer, x, graph: scatter_attention(layer, x, graph[:, graph[0] < graph[1]]), refusal="agent's index"
    ),
    "softmax-over-all-links": by_hand(
        lambda layer, x, graph: scatter(x[graph[0]].softmax(0), graph[1], dim_size=len(x)),
        refusal="`softmax` works across the links",
    ),
    "sparse-tensor": by_hand(
        lambda layer, x, graph: torch.sparse_coo_tensor(graph, torch.ones(graph.shape[1]), (len(x),) * 2) @ x,
        refusal="`sparse_coo_tensor`",
    ),
    "unnamed-layer": on_matrix(matrix_mean, named=False, refusal=r"`conv` \(Layer\).*not named in `layers`"),
    "unmasked-attention": on_matrix(
        lambda layer, x, graph: attention_scores(layer, x).softmax(1) @ x, refusal="`softmax` pools over all agents"
    ),
    "masked-after-the-softmax": on_matrix(
        lambda layer, x, graph: (attention_scores(layer, x).softmax(1) * graph) @ x, refusal="`softmax` pools"
    ),
    "leaky-mask": on_matrix(lambda layer, x, graph: matrix_attention(layer, x, graph, -50), refusal="`softmax` pools"),
    "its-own-range": on_matrix(
        lambda layer, x, graph: (torch.cdist(x, x) < 1e-3).float() @ x, refusal="pools over all agents, linked or not"
    ),
    "mean-of-a-row": on_matrix(
        lambda layer, x, graph: (graph[..., None] * x).mean(1), refusal="`mean` divides by the number of agents"
    ),
    "squared-matrix": on_matrix(lambda layer, x, graph: graph.float() @ graph.float() @ x, refusal="several hops"),
    "column-sums": on_matrix(
        lambda layer, x, graph: graph.float() @ x + graph.sum(0)[:, None], refusal="which agents hear this one"
    ),
    "loops-over-agents": on_matrix(loops_over_agents, refusal="loops over the agents"),
}

SHOWN_BY_TRIALS = {
    "large-swarms": after_conv(lambda net, h, x: -h if len(x) > 999 else h, refusal="branches on the number"),
    "one-size": after_conv(lambda net, h, x: h * (2 if len(x) == 137 else 1), refusal="swarm of 137"),
    "tiny-scores": after_conv(lambda net, h, x: 1e-8 * (h if len(x) > 2 else -h), refusal="swarm of 2"),
    "no-links": by_hand(
        lambda layer, x, graph: scatter_attention(layer, x, graph) if graph.numel() else -x, refusal="with 0 links"
    ),
    "isolated-nan": on_matrix(matrix_attention, refusal="`softmax` gives NaN.*no neighbour"),
    "isolated-hears-all": on_matrix(
        lambda layer, x, graph: matrix_attention(layer, x, graph, -1e9), refusal="`softmax` spreads an agent without"
    ),
    "maximum-with-zeros": on_matrix(
        lambda layer, x, graph: (graph[..., None] * x).amax(1), self_links=True, refusal="`amax` depends on whether"
    ),
}
"""These can be cut, and only the flights beside the module show that they are wrong."""
