"""The kinds of factor, one a file. Each lowers to the primitives in ``graph.terms``."""
