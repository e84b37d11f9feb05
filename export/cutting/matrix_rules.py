"""Rules for matrix products, and for tensors with a value for each pair of agents, such as an adjacency matrix.

A pilot has only the pairs of itself and the agents that it heard. So it can reduce over the senders only where the
other pairs, which have no link, are known to count for nothing.
"""

import torch

from .call import Call
from .layout import OWN, SLOTS, RowLayout, Segment, axes_of
from .link_rules import link_end
from .nodes import SUMMED, Adjacency, NeighbourSoftmax, Read, Selection, TensorNode
from .refusal import NotExportable, pooling, swarm_size
from .row_rules import align, broadcast_dims, check_fit
from .unlinked import MASKED_BELOW

aten = torch.ops.aten


def _product(call: Call) -> TensorNode:
    """`mm`, `bmm` and `addmm`."""
    *bias, left, right = call.nodes
    if call.varies:
        raise swarm_size(call.place, call.name)
    if any(node.numbering for node in call.nodes):
        raise call.refuse("depends on the agents' indices in the swarm, but all pilots run the same network.")
    *batch, rows, inner = left.layout.dimensions
    if left.uniform:
        batch = list(right.layout.dimensions[:-2])
    layout = RowLayout((*batch, rows, right.layout.dimensions[-1]))
    summed = (SUMMED,) * len(axes_of(inner))
    last = len(layout.dimensions) - 1
    left_axes = _align_part(call, left, layout, range(last))
    right_batch = _align_part(call, right, layout, range(last - 1))
    axes = [left_axes + summed, (*right_batch, *summed, *layout.axes_in(last))]
    node = call.operation(layout, [align(call, each, layout, broadcast_dims(each, layout)) for each in bias] + axes)
    if summed:
        check_fit(call, right, right.layout.dimensions[-2], inner)
        if len(layout.axes) > 1:
            raise call.refuse(
                "multiplies two matrices of agents, and so reaches agents several hops away in one step. Apply the "
                "matrices to the features one after the other, as in A @ (A @ x)."
            )
        _check_neighbours_only(call, node, any(each.when_unlinked == 0 for each in (left, right)))
    return node


def _align_part(call: Call, node: TensorNode, layout: RowLayout, dims: range) -> tuple[int, ...]:
    """The axes of the result that a factor's leading dimensions become."""
    for dim in dims:
        if axes_of(node.layout.dimensions[dim]):
            check_fit(call, node, node.layout.dimensions[dim], layout.dimensions[dim])
    return tuple(axis for dim in dims for axis in layout.axes_in(dim))


def _reduce(call: Call) -> TensorNode | None:
    """A sum, maximum or the like along one axis of the pairs."""
    source: TensorNode = call.args[0]
    dims = call.argument("dim")
    if len(source.layout.axes) != 2 or dims is None:
        return None
    dims = {dim % len(source.layout.dimensions) for dim in ([dims] if isinstance(dims, int) else dims)}
    reduced = [axis for dim in dims for axis in source.layout.axes_in(dim)]
    if len(reduced) != 1:
        return None
    operator = call.function.overloadpacket
    if operator is aten.mean:
        raise call.refuse(
            "divides by the number of agents in the whole swarm, which a pilot does not know. Divide the sum by the "
            "agent's number of neighbours instead."
        )
    if call.output == 1:
        raise call.refuse("gives an agent's index in the swarm, which no pilot can use.")
    keep = call.argument("keepdim", False)
    dimensions = [
        () if dim in dims else each for dim, each in enumerate(source.layout.dimensions) if keep or dim not in dims
    ]
    node = call.operation(RowLayout(tuple(dimensions)), [(SUMMED, 0) if reduced == [0] else (0, SUMMED)])
    unlinked = source.when_unlinked
    if operator in (aten.sum, aten.any):
        ignored = unlinked == 0
    elif operator is aten.linalg_vector_norm:
        ignored = unlinked == 0 and call.argument("ord", 2) >= 0
    elif operator is aten.logsumexp:
        ignored = unlinked is not None and unlinked <= MASKED_BELOW
    else:  # whether a maximum also depends on there being an unlinked agent is left to the trials
        ignored = unlinked is not None
    _check_neighbours_only(call, node, ignored)
    return node


def _softmax(call: Call) -> TensorNode | None:
    source: TensorNode = call.args[0]
    along = source.layout.axes_in(call.args[1])
    if len(source.layout.axes) != 2 or len(along) != 1:
        return None
    if source.when_unlinked is None or source.when_unlinked > MASKED_BELOW:
        raise _reads_unlinked(call)
    plain = call.operation(source.layout, local_call=(torch.softmax, (source, call.args[1])))
    node = NeighbourSoftmax(**vars(plain), axis=along[0])
    node.when_unlinked = 0
    if call.function.overloadpacket is aten._safe_softmax:  # it gives zeros for a row that is masked throughout
        return call.apply(aten.nan_to_num.default, node)
    return node


def _check_neighbours_only(call: Call, node: TensorNode, unlinked_ignored: bool) -> None:
    pairs = [each for each in call.nodes if len(each.layout.axes) == 2]
    if not pairs or not node.per_agent or any(axis.is_links for each in pairs for axis in each.layout.axes):
        raise pooling(call.place, call.name)
    if not unlinked_ignored:
        raise _reads_unlinked(call)
    node.sensed = True
    node.uniform = False


def _reads_unlinked(call: Call) -> NotExportable:
    return call.refuse(
        "pools over all agents, linked or not, but a pilot hears only its neighbours. Mask it with the graph that "
        "the network is given: multiply by the graph before a sum, or masked_fill with -inf before a softmax."
    )


def _nonzero(call: Call) -> TensorNode | None:
    """The list of links of an adjacency matrix: `graph.nonzero()`, which is [links, 2]."""
    matrix: TensorNode = call.args[0]
    agents = call.analysis.agents
    if matrix.layout != RowLayout(((agents,), (agents,))):
        return None
    if matrix.when_unlinked != 0:
        raise _reads_unlinked(call)
    parts = (SLOTS, OWN) if _goes_against_links(Read(matrix, (OWN, SLOTS))) else (OWN, SLOTS)
    linked = matrix if matrix.dtype == torch.bool else call.apply(aten.ne.Scalar, matrix, 0)
    counts = tuple(len(sample) for sample in call.samples)
    links = call.analysis.new_links(counts, (Segment(SLOTS, (Read(linked, parts),)),))
    indices = call.analysis.agent_indices
    ends = []
    for column, part in enumerate(parts):
        samples = [sample[:, column] for sample in call.samples]
        sources = {SLOTS: Read(indices, (part,))}
        ends.append(Selection(layout=RowLayout(((links,),)), samples=samples, numbering=True, sources=sources))
    return call.apply(aten.stack.default, ends, 1)


def _goes_against_links(read: Read) -> bool:
    if isinstance(read.node, Adjacency):
        return read.node.is_read_backwards(read.parts)
    return len(read.parts) == 2 and any(map(_goes_against_links, read.node.reads(read.parts)))


def _mark_links(call: Call) -> TensorNode | None:
    """`matrix[edge_index[1], edge_index[0]] = 1`, which makes an adjacency matrix of the graph's own links."""
    matrix, indices, value = call.args[:3]
    analysis = call.analysis
    if len(matrix.layout.axes) != 2 or len(indices) != 2 or analysis.graph_form.is_matrix or value.layout.dimensions:
        return None
    links = analysis.link_lists[0]
    if not all(index and index.numbering and index.layout == RowLayout(((links,),)) for index in indices):
        return None
    parts = tuple(link_end(call, index, links.segments[0]) for index in indices)
    if parts[0] == parts[1] or call.argument("accumulate", False):
        return None
    samples = []
    for sample, rows, columns in zip(matrix.samples, *(index.samples for index in indices), strict=True):
        samples.append(torch.zeros_like(sample, dtype=torch.bool).index_put((rows, columns), torch.tensor(True)))
    linked = Adjacency(
        layout=matrix.layout,
        samples=samples,
        when_unlinked=0,
        reverse=parts == (SLOTS, OWN),
        self_links=analysis.graph_form.self_links,
    )
    return call.apply(aten.where.self, linked, value, matrix)


def _index_pairs(call: Call) -> TensorNode | None:
    """`matrix[rows, columns]`, where those are the two ends of a list of links."""
    matrix, indices = call.args
    agents = call.analysis.agents
    if matrix.layout.dimensions[:2] != ((agents,), (agents,)) or len(matrix.layout.axes) != 2 or len(indices) != 2:
        return None
    if not all(index and index.numbering and index.layout == indices[0].layout for index in indices):
        return None
    links = indices[0].layout.axes[0]
    sources = {}
    for segment in links.segments:
        parts = tuple(link_end(call, index, segment) for index in indices)
        if parts == (SLOTS, SLOTS):
            return None
        sources[segment.part] = Read(matrix, parts)
    return Selection(**call.fields(RowLayout(((links,), *matrix.layout.dimensions[2:]))), sources=sources)


RULES = {
    aten.nonzero: _nonzero,
    aten.index: _index_pairs,
    aten.index_put: _mark_links,
    **dict.fromkeys([aten.mm, aten.bmm, aten.addmm], _product),
    **dict.fromkeys([aten._softmax, aten._safe_softmax], _softmax),
    **dict.fromkeys([aten.sum, aten.mean, aten.any, aten.logsumexp, aten.linalg_vector_norm], _reduce),
    **dict.fromkeys([aten.amax, aten.amin, aten.max, aten.min], _reduce),
}
