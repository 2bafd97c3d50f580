"""The Ising magnet: order appears suddenly as the coupling passes a critical value."""

import numpy as np

import chmrf_pgm as pgm

SIDE = 48
CRITICAL = np.log(1 + np.sqrt(2))  # as a Potts weight, which is twice the physicists' J

graph = pgm.FactorGraph()
spin = graph.variables("spin", SIDE * SIDE, states=["down", "up"])
cell = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
torus = np.concatenate([np.column_stack([cell.ravel(), np.roll(cell, 1, axis).ravel()]) for axis in (0, 1)])
graph.add(pgm.Potts(spin, torus, pgm.Param("coupling", 0.0)))

print("coupling  magnetisation  exact, for an infinite grid")
for coupling in (0.4, 0.7, 1.0, 1.2):
    engine = pgm.Gibbs(sweeps=600, burn_in=200, samples=100)
    run = pgm.infer(graph.with_params(coupling=coupling), engine, start={"spin": ["up"] * SIDE**2})
    magnetisation = np.abs(2 * run.samples["spin"].mean(axis=1) - 1).mean()
    exact = (1 - np.sinh(coupling) ** -4) ** (1 / 8) if coupling > CRITICAL else 0.0  # Onsager and Yang
    print(f"{coupling:8.1f}  {magnetisation:13.3f}  {exact:5.3f}")
    assert abs(magnetisation - exact) < (0.02 if exact else 0.15)
