from .distances import METRICS, paired_set_distances, set_distances

__all__ = ["METRICS", "paired_set_distances", "set_distances"]
