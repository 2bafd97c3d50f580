"""The parts of `BeliefPropagation`. Read `wiring`, then `rules`, then `passing`."""
