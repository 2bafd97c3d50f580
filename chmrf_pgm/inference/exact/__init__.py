"""The parts of exact inference, in the order they run: tables, shrinking, ordering, cliques and passes."""
