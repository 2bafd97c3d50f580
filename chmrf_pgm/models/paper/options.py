"""The settings of the paper's method."""

from dataclasses import dataclass
from typing import Literal

from chmrf_pgm.support.checks import check_count, check_number
from chmrf_pgm.support.errors import InputError

CHOICES = {
    "neighbourhood": ("s", "c", "pc", "com"),
    "linking": (True, False),
    "tuning": ("gradient", "grid", "none"),
    "propagation": ("anchored", "printed"),
}


@dataclass(frozen=True, kw_only=True)
class PaperOptions:
    """Settings for ``CHMRF(method="paper")``.

    Attributes:
        neighbourhood: Which W ties the faces' labels: ``"s"`` for similar looks (CH-s), ``"c"`` for
            must-links and cannot-links (CH-c), ``"pc"`` for those propagated (CH-pc), or ``"com"`` for
            ``"pc"`` plus ``epsilon`` times ``"s"`` (CH-com).
        linking: Whether links and labels inform each other (the paper's case 2), or are found apart (case 1).
        tuning: How ``beta``, ``gamma`` and ``epsilon`` are chosen, without labels: by the ``"gradient"`` of
            Eq. 17, by the paper's ``"grid"`` search, or ``"none"``, which keeps the values given here.
        propagation: ``"anchored"`` or ``"printed"``, as in `propagate`.
        beta: The weight of W against the Gaussians, or the value that tuning starts from.
        gamma: How far constraints spread (Eq. 25), likewise.
        epsilon: The weight of similar looks in ``"com"``, likewise.
        faces: The most faces sampled from each tracklet (Algorithm 3).
        dimensions: The most principal components kept.
        rounds: The most rounds of Algorithm 1.
        iterations: The most iterations of Algorithm 2, in each round.
    """

    neighbourhood: Literal["s", "c", "pc", "com"] = "com"
    linking: bool = True
    tuning: Literal["gradient", "grid", "none"] = "gradient"
    propagation: Literal["anchored", "printed"] = "anchored"
    beta: float = 30.0
    gamma: float = 1.0
    epsilon: float = 0.1
    faces: int = 3
    dimensions: int = 10
    rounds: int = 6
    iterations: int = 30

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {choices}, but is {getattr(self, name)!r}.")
        for name in ("faces", "dimensions", "rounds", "iterations"):
            check_count(name, getattr(self, name))
        for name in ("beta", "gamma", "epsilon"):
            check_number(name, getattr(self, name), most=1e6)
