"""A Bayesian network built in pgmpy and solved here: why will the car not start? Needs the pgmpy extra."""

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import chmrf_pgm as pgm

# For each variable, its parents and its chance of "yes" for each of their joint states.
CAR = {
    "battery": ([], [0.95]),
    "fuel": ([], [0.98]),
    "lights": (["battery"], [0.05, 0.99]),
    "starts": (["battery", "fuel"], [0.001, 0.02, 0.001, 0.99]),
}

network = DiscreteBayesianNetwork(
    [(parent, name) for name, (parents, _) in CAR.items() for parent in parents]
)
for name, (parents, yes) in CAR.items():
    states = {variable: ["no", "yes"] for variable in (name, *parents)}
    network.add_cpds(TabularCPD(name, 2, [1 - np.array(yes), yes], parents, [2] * len(parents), states))
graph = pgm.from_pgmpy(network)

for evidence, culprit in (({"starts": "no"}, "battery"), ({"starts": "no", "lights": "yes"}, "fuel")):
    marginals = pgm.infer(graph.condition(evidence), pgm.JunctionTree()).marginals
    blame = {part: marginals[part][0, 0] for part in ("battery", "fuel")}
    print(f"Given {evidence}:", ", ".join(f"P(no {part}) = {chance:.2f}" for part, chance in blame.items()))
    assert blame[culprit] > 0.5
    expected = network.get_state_probability({**evidence, culprit: "no"}) / network.get_state_probability(
        evidence
    )
    assert np.isclose(blame[culprit], expected)
