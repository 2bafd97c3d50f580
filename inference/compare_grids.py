"""Every standard engine on a Potts grid, as its coupling goes from weak to strong to frustrated."""

import argparse
from pathlib import Path

import numpy as np

import chmrf_pgm as pgm


def potts_grid(side: int, attraction: float, disorder: float) -> pgm.FactorGraph:
    rng = np.random.default_rng(0)
    graph, edges = pgm.FactorGraph(), pgm.grid_edges(side, side)
    x = graph.variables("x", side * side, states=3)
    graph.add(pgm.Unary(x, rng.normal(size=(len(x), 3))))
    graph.add(pgm.Potts(x, edges=edges, weights=rng.normal(attraction, disorder, len(edges))))
    return graph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8)
    parser.add_argument("--plots", type=Path, help="a folder for the plots of error against time")
    arguments = parser.parse_args()
    for name, attraction, disorder in [("weak", 0.3, 0.0), ("strong", 1.2, 0.0), ("frustrated", 0.0, 3.0)]:
        table = pgm.compare(potts_grid(arguments.side, attraction, disorder))
        print(f"== {name}: weights of mean {attraction} and deviation {disorder}\n{table}\n")
        if arguments.plots:
            arguments.plots.mkdir(parents=True, exist_ok=True)
            table.plot_error().savefig(arguments.plots / f"{name}.png", dpi=150)


if __name__ == "__main__":
    main()
