"""Checks that a factor or an engine of your own does what it says."""

from chmrf_pgm.inference.engine_check import check_engine
from chmrf_pgm.inference.factor_check import check_factor

__all__ = ["check_engine", "check_factor"]
