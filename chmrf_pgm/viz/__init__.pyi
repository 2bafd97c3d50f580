from .drawing import draw_graph
from .messages import plot_messages
from .plots import plot_constraints, plot_grids, plot_marginals, plot_trace

__all__ = ["draw_graph", "plot_constraints", "plot_grids", "plot_marginals", "plot_messages", "plot_trace"]
