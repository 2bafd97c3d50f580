"""pyAgrum's side of race_exact.py. It runs in the peers' environment, and reads and prints JSON."""

import json
import os
import resource
import sys
import time
from typing import Any

import numpy as np
import pyagrum

MOST_BYTES = 8 * 2**30


def build(states: list[int], tables: list[Any]) -> Any:
    """Through the API, since pyAgrum's UAI loader transposes tables. It allows one factor a scope."""
    merged: dict[tuple[int, ...], np.ndarray] = {}
    for scope, values in tables:
        table = np.reshape(values, [states[v] for v in scope]).transpose(np.argsort(scope))
        merged[tuple(sorted(scope))] = merged.get(tuple(sorted(scope)), 1.0) * table
    field = pyagrum.MarkovRandomField()
    for variable, count in enumerate(states):
        field.add(pyagrum.RangeVariable(f"x{variable}", "", 0, count - 1))
    for scope, table in merged.items():
        # Its first variable changes fastest. Scaling keeps its plain numbers from overflowing.
        field.addFactor([f"x{v}" for v in reversed(scope)]).fillWith((table / table.max()).ravel().tolist())
    return field


def marginals(field: Any, evidence: dict[str, int], threads: int) -> list[Any]:
    engine = pyagrum.ShaferShenoyMRFInference(field)
    engine.setNumberOfThreads(threads)
    for variable, state in evidence.items():
        engine.addEvidence(int(variable), state)
    engine.makeInference()
    return [engine.posterior(variable).tolist() for variable in range(field.size())]


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    job = json.load(sys.stdin)
    field, times = build(job["states"], job["tables"]), []
    # Its best time counts, on one thread or on all. Each is printed at once, as the next may time out.
    for threads in [1, os.cpu_count() or 1] * job["repeats"]:
        began = time.perf_counter()
        found = marginals(field, job["evidence"], threads)
        times.append(time.perf_counter() - began)
        print(json.dumps({"seconds": min(times), "marginals": found}), flush=True)
        if len(times) >= 2 and sum(times) > 1:
            break


if __name__ == "__main__":
    main()
