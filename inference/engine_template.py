"""An engine of your own, to copy: Metropolis sampling. It joins `compare` without registration."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import chmrf_pgm as pgm


@dataclass
class Metropolis(pgm.Engine):
    sweeps: int = 1500
    tasks = ("marginals",)

    def run(self, problem: pgm.Problem) -> Iterator[pgm.Estimate]:
        chain, rng = problem.chain(), problem.rng
        visits = np.zeros((problem.size, problem.states.max()))
        for sweep in range(1, self.sweeps + 1):
            for variable in problem.free.tolist():
                scores, proposal = chain.local_scores(variable), rng.integers(problem.states[variable])
                if rng.exponential() > scores[chain.assignment[variable]] - scores[proposal]:
                    chain.set(variable, proposal)
            visits[np.arange(problem.size), chain.assignment] += 1
            yield pgm.Estimate(marginals=visits / sweep, done=sweep / self.sweeps)


if __name__ == "__main__":
    print(pgm.check_engine(Metropolis(), graphs=9))
    graph = pgm.FactorGraph()
    x = graph.variables("x", 9, states=3)
    graph.add(pgm.Unary(x, np.random.default_rng(0).normal(size=(9, 3))))
    graph.add(pgm.Potts(x, edges=pgm.grid_edges(3, 3), weights=0.7))
    print(pgm.compare(graph, [Metropolis(), pgm.Gibbs(), pgm.MeanField()]))
