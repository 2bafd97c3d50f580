# %% [markdown]
# # Solutions to lesson 4

# %%
import warnings

import chmrf_pgm as pgm
import numpy as np

strong = pgm.FactorGraph()
x = strong.variables("x", 100, states=2)
bias = np.random.default_rng(0).normal(scale=0.2, size=(100, 2))
strong.add(pgm.Unary(x, bias - bias.mean(axis=0)), pgm.Potts(x, pgm.grid_edges(10, 10), 1.6))
truth = pgm.infer(strong, pgm.JunctionTree()).marginals["x"]

# %% [markdown]
# **1.** The score settles within a few dozen sweeps. Burn-in removes the memory of a bad start within an
# island, but not the choice of island.

# %%
checkerboard = {"x": np.indices((10, 10)).sum(axis=0).ravel() % 2}
scores = pgm.infer(strong, pgm.Gibbs(sweeps=190, burn_in=0), start=checkerboard).trace["score"]
level = np.median(scores[-50:])
assert np.argmax(scores > level - 5) < 100
burnt_in = pgm.infer(strong, pgm.Gibbs(burn_in=500), start=checkerboard)
assert np.abs(burnt_in.marginals["x"] - truth).mean() > 0.4

# %% [markdown]
# **2.** Neither variable can ever move alone, so a chain reports its start with certainty. Chains that start
# apart stay apart, and $\hat{R}$ is infinite. The result's `notes` name the factor.

# %%
tied = pgm.FactorGraph()
pair = tied.variables("x", 2)
tied.add(pgm.Table([pair[0], pair[1]], [[0, -np.inf], [-np.inf, 0]], name="same"))
with warnings.catch_warnings(action="ignore"):
    one, many = (pgm.infer(tied, pgm.Gibbs(chains=chains, diagnostics=True)) for chains in (1, 12))
assert one.marginals["x"].max() == 1 and "same" in one.notes[0]
assert np.isinf(many.diagnostics["r_hat"]["x"]).all()

# %% [markdown]
# **3.** Under 0.01. Sampling *within* an island is easy; only the islands' weights were out of reach.

# %%
islands = [pgm.infer(strong.condition(x={44: k}), pgm.Gibbs(), start={"x": [k] * 100}) for k in (0, 1)]
mixed = sum(weight * island.marginals["x"] for weight, island in zip(truth[44], islands, strict=True))
assert np.abs(mixed - truth).mean() < 0.01
