"""A low-density parity-check code, decoded by loopy belief propagation as in Wi-Fi receivers.

Each bit is in three checks, and each check asks that its six bits have an even sum.
"""

import math

import numpy as np

import chmrf_pgm as pgm

BITS, FLIP = 1200, 0.05


@pgm.factor
def parity(*bits: int) -> float:
    return -math.inf if sum(bits) % 2 else 0.0


rng = np.random.default_rng(0)
checks = np.concatenate([rng.permutation(BITS).reshape(-1, 6) for _ in range(3)])
# Every check has an even number of bits, so all ones is a code word, and the decoder favours none.
sent = np.ones(BITS, dtype=int)
received = sent ^ (rng.random(BITS) < FLIP)

graph = pgm.FactorGraph()
bit = graph.variables("bit", BITS, states=2)
graph.add(pgm.Unary(bit, np.log([[1 - FLIP, FLIP], [FLIP, 1 - FLIP]])[received]))
graph.add(parity(*(bit[column] for column in checks.T)))

result = pgm.infer(graph, pgm.BeliefPropagation(damping=0, iterations=20))
decoded = result.marginals["bit"].argmax(axis=1)

for name, word in (("Received", received), ("Decoded", decoded)):
    unmet = (word[checks].sum(axis=1) % 2).sum()
    print(f"{name}: {(word != sent).sum()} of {BITS} bits wrong, {unmet} of {len(checks)} checks unmet.")
assert (received != sent).any() and (decoded == sent).all()
