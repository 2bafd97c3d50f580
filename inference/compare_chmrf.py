"""General engines on the CHMRF of a simulated scene: the whole graph, then each half given the other."""

import chmrf_pgm as pgm


def main() -> None:
    fit = pgm.CHMRF(n_people=5).fit(pgm.simulate(seed=0).tracklets)
    graph = fit.graph
    print(f"{graph}\n")
    engines = [
        pgm.BeliefPropagation(iterations=50),
        pgm.ICM(),
        pgm.Annealing(sweeps=200),
        pgm.GroupMoves(),
        pgm.BlockAscent(),
        pgm.GraphCut(),
        pgm.Hungarian(),
    ]
    whole = pgm.compare(graph, engines, task="map")
    print(f"== labels and links together\n{whole}\n")
    best = whole.results[whole["score"].idxmax()][0].assignment
    assert best is not None
    for title, given in [("links, given the labels", "y"), ("labels, given the links", "link")]:
        print(f"== {title}\n{pgm.compare(graph.condition({given: best[given]}), engines, task='map')}\n")


if __name__ == "__main__":
    main()
