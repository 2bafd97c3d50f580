"""The few numbers that balance the joint model's factors."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chmrf_pgm.support.archives import check_version
from chmrf_pgm.support.checks import check_number
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike, whole_file

KIND, FORMAT_VERSION = "CHMRF weights", 1
LARGEST = 100.0


@dataclass(frozen=True, kw_only=True)
class Weights:
    """The weights of the ``joint`` method. Each is a `Param` of the same name in ``fit.graph``.

    Attributes:
        beta: Of the set similarity in psi_p2.
        link: Of the link similarity: lambda_1 in Eq. 3.
        coupling: What a link between two labels costs: lambda_2 in Eq. 7.
        appearance: Of the Gaussians.
    """

    beta: float = 1.0
    link: float = 10.0
    coupling: float = 20.0
    appearance: float = 1.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_number(f"The weight {name}", value, 0.0, LARGEST)

    @staticmethod
    def learn(scenes: Iterable[Any], *, seed: int = 0) -> "Weights":
        """Learn ``link`` and ``coupling`` from labelled scenes, for use on new videos.

        Args:
            scenes: Pairs of `Tracklets` and each face's true identity (-1 for none), or simulated scenes.
            seed: The same seed gives the same weights.
        """
        from chmrf_pgm.models.joint.training import learn_weights

        return learn_weights(scenes, seed)

    def save(self, path: PathLike) -> None:
        """Write the weights as JSON."""
        with whole_file(path) as scratch:
            stored = {"kind": KIND, "format_version": FORMAT_VERSION, "weights": asdict(self)}
            scratch.write_text(json.dumps(stored, indent=2, default=float) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: PathLike) -> "Weights":
        """Read what `save` wrote."""
        try:
            stored = json.loads(Path(path).read_text(encoding="utf-8-sig"))
            check_version(path, stored["format_version"], FORMAT_VERSION)
            return Weights(**stored["weights"])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path} does not hold {KIND} ({error!r}). Give a file from Weights.save."
            ) from error
