"""How long each view of a graph takes to draw and save as a PNG."""

import io
import time
from typing import Any

import chmrf_pgm as pgm


def timed(title: str, graph: pgm.FactorGraph, **options: Any) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    graph.draw(**options).savefig(io.BytesIO(), format="png")
    print(f"| {title} | {time.perf_counter() - wall:.2f} | {time.process_time() - cpu:.2f} |")


def grid(side: int) -> pgm.FactorGraph:
    graph = pgm.FactorGraph()
    graph.add(pgm.Potts(graph.variables("x", side * side), pgm.grid_edges(side, side), 1.0))
    return graph


def main() -> None:
    fit = pgm.CHMRF(n_people=5).fit(pgm.simulate(tracklets=277).tracklets)
    print("| Drawing | Seconds | CPU seconds |\n|---|---|---|")
    timed("CHMRF of 277 tracklets, in layers (the first drawing)", fit.graph)
    timed("the same, with its assignment", fit.graph, assignment=fit.assignment)
    timed("the same, around one label", fit.graph, around=fit.graph["y"][100])
    timed("the same, in plates", fit.graph, view="plates")
    timed("8 x 8 grid, in full", grid(8))
    timed("1,000 x 1,000 grid, which falls back to plates", grid(1000))


if __name__ == "__main__":
    main()
