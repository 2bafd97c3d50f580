"""The default method: the graph of the paper's section 3, with set similarity in psi_p2, and one score to
climb.

Read in this order: ``appearance`` learns a metric, ``link_gains`` and ``resemblance`` weigh the evidence,
``agglomeration`` finds a start, ``builder`` makes the graph, and ``method`` solves it.
"""
