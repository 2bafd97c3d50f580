"""Variables, parameters and the factor graph, with the few primitive terms that all factors lower to."""
