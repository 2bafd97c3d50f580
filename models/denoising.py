"""Image denoising: a minimum cut finds the exact MAP of a binary image under a smoothness prior."""

import numpy as np

import chmrf_pgm as pgm

HEIGHT, WIDTH, FLIP = 24, 36, 0.15

row, column = np.indices((HEIGHT, WIDTH)).reshape(2, -1)
disc, bar = np.hypot(row - 11.5, column - 11) < 8, (abs(column - 28) < 4) & (abs(row - 11.5) < 9)
clean = (disc | bar).astype(int)
noisy = clean ^ (np.random.default_rng(0).random(clean.size) < FLIP)

graph = pgm.FactorGraph()
pixel = graph.variables("pixel", clean.size, states=2)
graph.add(pgm.Unary(pixel, np.log([[1 - FLIP, FLIP], [FLIP, 1 - FLIP]])[noisy]))
graph.add(pgm.Potts(pixel, pgm.grid_edges(HEIGHT, WIDTH), weights=1.0))
result = pgm.infer(graph, pgm.GraphCut())
restored = result.assignment["pixel"]

for lines in zip(noisy.reshape(HEIGHT, WIDTH), restored.reshape(HEIGHT, WIDTH), strict=True):
    print("   ".join("".join(".#"[value] for value in line) for line in lines))
before, after = (noisy != clean).mean(), (restored != clean).mean()
print(f"Wrong pixels: {before:.1%} before, {after:.1%} after.")
assert result.exact and after < before / 4
