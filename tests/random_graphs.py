"""Seeded small graphs with every kind of factor, each with a scorer written out separately."""

import itertools

import numpy as np

import chmrf_pgm as pgm

KINDS = ("table", "potts", "gated", "count", "function")


def random_graph(seed, kinds=KINDS, *, hard=False, strength=1.0, evidence=False):
    """A graph on blocks "x" and "z", and a function that scores a tuple of all their states.

    With ``hard``, some weights are -inf, but one hidden assignment is always allowed.
    """
    rng = np.random.default_rng(seed)
    states = rng.choice([1, 2, 3, 4], size=6, p=[0.08, 0.42, 0.4, 0.1])
    graph = pgm.FactorGraph()
    x, z = graph.variables("x", 4, states[:4]), graph.variables("z", 2, states[4:])
    variables = [*x, *z]
    witness = rng.integers(states)
    parts = []

    def weights(*shape):
        values = strength * rng.normal(size=shape)
        return np.where(rng.random(shape) < 0.25, -np.inf, values) if hard else values

    def add(factor, scorer):
        if scorer(witness) > -np.inf:
            graph.add(factor)
            parts.append(scorer)

    unary = rng.normal(size=(4, states[:4].max()))
    add(pgm.Unary(x, unary), lambda s: sum(unary[i, s[i]] for i in range(4)))
    for kind in [*kinds, *kinds]:
        if kind == "table":
            scope = rng.permutation(6)[: rng.integers(1, 4)]
            table = weights(*states[scope])
            add(
                pgm.Table([variables[v] for v in scope], table),
                lambda s, t=table, at=scope: t[tuple(s[v] for v in at)],
            )
        elif kind == "potts":
            edges, w = np.array([rng.permutation(4)[:2] for _ in range(3)]), weights(3)
            add(
                pgm.Potts(x, edges=edges, weights=w),
                lambda s, edges=edges, w=w: sum(w[e] for e, (a, b) in enumerate(edges) if s[a] == s[b]),
            )
        elif kind == "gated":
            edges, w = np.array([rng.permutation(4)[:2] for _ in range(2)]), weights(2)
            opens = rng.integers(states[4:])
            add(
                pgm.GatedPotts(x, edges, gates=z, open_states=opens, disagreement=w),
                lambda s, edges=edges, w=w, opens=opens: sum(
                    w[e] for e, (a, b) in enumerate(edges) if s[4 + e] == opens[e] and s[a] != s[b]
                ),
            )
        elif kind == "count":
            pairs = sorted({(v, rng.integers(states[v])) for v in rng.integers(6, size=5)})
            w = weights(rng.integers(2, 5))
            add(
                pgm.Cardinality([variables[v] for v, _ in pairs], [k for _, k in pairs], scores=w),
                lambda s, pairs=pairs, w=w: w[min(sum(s[v] == k for v, k in pairs), len(w) - 1)],
            )
        else:
            w = strength * rng.normal(size=2)
            add(
                rising(x[:2], x[2:], z, data=w),
                lambda s, w=w: sum(w[i] for i in range(2) if s[i] <= s[2 + i] <= s[4 + i]),
            )

    observed = {int(v): witness[v] for v in rng.permutation(6)[: rng.integers(1, 4)]} if evidence else {}
    graph = graph.condition(
        x={v: k for v, k in observed.items() if v < 4}, z={v - 4: k for v, k in observed.items() if v >= 4}
    )

    def scorer(s):
        return sum(part(s) for part in parts) if all(s[v] == k for v, k in observed.items()) else -np.inf

    return graph, scorer


@pgm.factor
def rising(a, b, c, *, data):
    if a <= b <= c:
        return data
    return 0.0


def every_assignment(graph):
    return itertools.product(*(range(k) for block in graph.blocks.values() for k in block.states))


def blocks_of(states):
    return {"x": states[:4], "z": states[4:]}


def marginal_error(result, reference):
    return max(np.abs(result.marginals[name] - exact).max() for name, exact in reference.marginals.items())
