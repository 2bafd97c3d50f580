"""Segmentation by a hidden Markov random field, the model that the CHMRF's clustering half grows from.

Each pixel has a hidden class, which gives it a Gaussian grey level. The classes' means are unknown, so EM
alternates beliefs about the classes with estimates of the means.
"""

import numpy as np

import chmrf_pgm as pgm

SIDE, NOISE = 48, 0.6
TRUE_MEANS = np.array([0.0, 1.0, 2.0])

row, column = np.indices((SIDE, SIDE)).reshape(2, -1)
truth = np.where(np.hypot(row - 24, column - 24) < 14, 2, column >= 24)
grey = np.random.default_rng(0).normal(TRUE_MEANS[truth], NOISE)

means = np.quantile(grey, [0.1, 0.5, 0.9])
graph = pgm.FactorGraph()
label = graph.variables("label", SIDE * SIDE, states=3)
graph.add(pgm.Gaussian(label, grey, pgm.Param("means", means), covariance=NOISE**2))
graph.add(pgm.Potts(label, pgm.grid_edges(SIDE, SIDE), weights=1.2))

result = None
for _ in range(10):
    result = pgm.infer(graph.with_params(means=means), pgm.SimulatedField(sweeps=10), start=result)
    beliefs = result.marginals["label"]
    means = grey @ beliefs / beliefs.sum(axis=0)

alone = (np.abs(grey[:, None] - TRUE_MEANS).argmin(axis=1) == truth).mean()
together = (beliefs.argmax(axis=1) == truth).mean()
print(f"Learned means {means.round(2)}, for true means {TRUE_MEANS}.")
print(f"Pixels right: {alone:.1%} each on its own, even given the true means; {together:.1%} in the field.")
assert np.allclose(means, TRUE_MEANS, atol=0.1) and alone < 0.8 and together > 0.95
