"""Fitting a graph's parameters to samples. `learner` is the entry point."""
