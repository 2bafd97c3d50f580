"""Greedy elimination: always take the variable whose neighbours lack the fewest edges among themselves.

Eliminating a variable joins its neighbours, and the new edges are its *fill*. Each variable's fill is kept up
to date as edges come and go, so the work grows with the edges made, and a tree takes linear time.
"""

from typing import NamedTuple

import numpy as np

from chmrf_pgm.support.kernels import inner_kernel, kernel

NONE = -1
DONE, TOO_COSTLY, NO_ROOM = range(3)

# The places of the counters in `_Graph.tally`.
LINKS, STALE, WORK = range(3)


class Order(NamedTuple):
    """An elimination order, with log2 of the entries in its largest table and in all of them."""

    variables: np.ndarray
    largest: float
    total: float


class _Graph(NamedTuple):
    bits: np.ndarray  # log2 of each variable's state count
    weights: np.ndarray  # a missing edge costs the product of its ends' weights
    fill: np.ndarray
    around: np.ndarray  # the total weight of each variable's neighbours
    clique_bits: np.ndarray
    heads: np.ndarray  # each variable's neighbours are a linked list
    nexts: np.ndarray
    targets: np.ndarray
    edges: np.ndarray  # a hash set
    is_gone: np.ndarray
    is_stale: np.ndarray
    stale: np.ndarray  # variables whose priority has changed
    tally: np.ndarray


def min_fill(
    starts: np.ndarray,
    variables: np.ndarray,
    bits: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
    ceiling: float,
    most_work: int,
) -> tuple[Order | None, int]:
    """An order for the graph in which each scope is a clique, and the steps of work that it took.

    Each variable's fill is multiplied by its ``noise``. There is no order if its tables would pass
    2^``ceiling`` entries in all, or if the search would pass ``most_work``.
    """
    count, work = len(bits), 0
    room = 4 << len(variables).bit_length()
    while True:
        graph = _Graph(
            bits,
            weights,
            np.zeros(count),
            np.zeros(count),
            bits.copy(),
            np.full(count, NONE),
            np.empty(room, np.int64),
            np.empty(room, np.int64),
            np.zeros(2 * room, np.int64),
            np.zeros(count, bool),
            np.ones(count, bool),
            np.arange(count),
            np.array([0, count, work]),
        )
        order, neighbours, tree = (
            np.empty(count, np.int64),
            np.empty(count, np.int64),
            np.full(2 * count, np.inf),
        )
        status, largest, total = _eliminate_all(
            graph, starts, variables, noise, 2.0**ceiling, most_work, order, neighbours, tree
        )
        work = int(graph.tally[WORK])
        if status != NO_ROOM:
            return Order(order, largest, np.log2(total)) if status == DONE else None, work
        room *= 4


@kernel
def _eliminate_all(
    graph: _Graph,
    starts: np.ndarray,
    variables: np.ndarray,
    noise: np.ndarray,
    ceiling: float,
    most_work: int,
    order: np.ndarray,
    neighbours: np.ndarray,
    tree: np.ndarray,
) -> tuple[int, float, float]:
    largest, total = 0.0, 1.0
    for factor in range(len(starts) - 1):
        if not _join_all(graph, variables[starts[factor] : starts[factor + 1]]):
            return NO_ROOM, largest, total
        # A graph of treewidth w has fewer than w edges for each variable, and needs tables of 2^w entries.
        if graph.tally[WORK] > most_work or graph.tally[LINKS] > 2 * len(order) * np.log2(ceiling):
            return TOO_COSTLY, largest, total

    for step in range(len(order)):
        variable = order[step] = _take_best(graph, noise, tree)
        largest = max(largest, graph.clique_bits[variable])
        total += 2.0 ** graph.clique_bits[variable]
        if total > ceiling or graph.tally[WORK] > most_work:
            return TOO_COSTLY, largest, total

        degree, link = 0, graph.heads[variable]
        while link != NONE:
            if not graph.is_gone[graph.targets[link]]:
                neighbours[degree] = graph.targets[link]
                degree += 1
            link = graph.nexts[link]
        if graph.fill[variable] > 0 and not _join_all(graph, neighbours[:degree]):
            return NO_ROOM, largest, total

        graph.is_gone[variable] = True
        weight = graph.weights[variable]
        for other in neighbours[:degree]:
            # The variable lacked an edge to each neighbour of the other that lies outside the new clique.
            graph.around[other] -= weight
            graph.fill[other] -= weight * (
                graph.around[other] - graph.around[variable] + graph.weights[other]
            )
            graph.clique_bits[other] -= graph.bits[variable]
            _mark_stale(graph, other)
    return DONE, largest, total


@inner_kernel
def _take_best(graph: _Graph, noise: np.ndarray, tree: np.ndarray) -> int:
    """The variable of least priority. In the tournament ``tree``, a node holds the lesser of its children."""
    count = len(noise)
    for variable in graph.stale[: graph.tally[STALE]]:
        graph.is_stale[variable] = False
        # The size of the clique only breaks ties.
        priority = (graph.fill[variable] + 1e-3 * graph.clique_bits[variable]) * noise[variable]
        node = count + variable
        tree[node] = np.inf if graph.is_gone[variable] else priority
        while node > 1 and tree[node >> 1] != min(tree[node], tree[node ^ 1]):
            tree[node >> 1] = min(tree[node], tree[node ^ 1])
            node >>= 1
    graph.tally[WORK] += 4 * graph.tally[STALE]
    graph.tally[STALE] = 0
    node = 1
    while node < count:
        node = 2 * node + (tree[2 * node] > tree[2 * node + 1])
    _mark_stale(graph, node - count)
    return node - count


@inner_kernel
def _join_all(graph: _Graph, clique: np.ndarray) -> bool:
    """Add the edges that a clique lacks. Returns whether there was room for them."""
    for at in range(len(clique)):
        graph.tally[WORK] += at
        for earlier in range(at):
            a, b = clique[at], clique[earlier]
            place, key = _find_edge(graph, a, b)
            if graph.edges[place] != key:
                if graph.tally[LINKS] == len(graph.nexts):
                    return False
                shared = _credit_shared_neighbours(graph, a, b)
                graph.edges[place] = key
                for end, other in ((a, b), (b, a)):
                    graph.fill[end] += graph.weights[other] * (graph.around[end] - shared)
                    graph.around[end] += graph.weights[other]
                    graph.clique_bits[end] += graph.bits[other]
                    link = graph.tally[LINKS]
                    graph.targets[link], graph.nexts[link], graph.heads[end] = other, graph.heads[end], link
                    graph.tally[LINKS] += 1
    return True


@inner_kernel
def _credit_shared_neighbours(graph: _Graph, a: int, b: int) -> float:
    """Those next to both ends of a new edge now lack one edge fewer. Returns their total weight."""
    if graph.around[a] > graph.around[b]:
        a, b = b, a
    shared, previous, link = 0.0, NONE, graph.heads[a]
    while link != NONE:
        other = graph.targets[link]
        graph.tally[WORK] += 1
        if not graph.is_gone[other]:
            previous = link
            place, key = _find_edge(graph, other, b)
            if graph.edges[place] == key:
                shared += graph.weights[other]
                graph.fill[other] -= graph.weights[a] * graph.weights[b]
                _mark_stale(graph, other)
        elif previous == NONE:
            graph.heads[a] = graph.nexts[link]
        else:
            graph.nexts[previous] = graph.nexts[link]
        link = graph.nexts[link]
    return shared


@inner_kernel
def _find_edge(graph: _Graph, a: int, b: int) -> tuple[int, int]:
    """The place in the hash set where an edge is or would go, and its key."""
    key, mask = min(a, b) * len(graph.heads) + max(a, b), len(graph.edges) - 1
    place = (key * 0x1E3779B97F4A7C15 >> 32) & mask
    while graph.edges[place] != key and graph.edges[place] != 0:
        place = (place + 1) & mask
    return place, key


@inner_kernel
def _mark_stale(graph: _Graph, variable: int) -> None:
    if not graph.is_stale[variable]:
        graph.is_stale[variable] = True
        graph.stale[graph.tally[STALE]] = variable
        graph.tally[STALE] += 1
