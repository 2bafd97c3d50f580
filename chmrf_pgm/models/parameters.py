"""The weights of the default method."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chmrf_pgm.models.joint.model import LARGEST_GAMMA
from chmrf_pgm.support.archives import check_version
from chmrf_pgm.support.checks import check_count, check_number
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike, whole_file

KIND, FORMAT_VERSION = "CHMRF weights", 2
LARGEST = 1000.0
# The output of ``chmrf learn --fresh``, on the scenes that docs/benchmarks/chmrf.md lists.
_SHIPPED = json.loads(Path(__file__).with_name("weights.json").read_text(encoding="utf-8"))["weights"]


@dataclass(frozen=True, kw_only=True)
class Weights:
    """The weights of the ``joint`` method. The first five are `Param`s of the same name in ``fit.graph``.

    The rest are learned. Those that begin with ``link_`` give the log odds that one tracklet continues
    another. Those that begin with ``same_`` give the log odds that two tracks show one person.

    Attributes:
        beta: Of the similarity in psi_p2.
        gamma: The reach of constraint propagation, from 0 to 4.
        link: Of the link similarity: lambda_1 in Eq. 3.
        coupling: What a link between two labels costs: lambda_2 in Eq. 7.
        appearance: Of the Gaussians.
        link_bias: The log odds before any cue.
        link_likeness: Of the tracklets' likeness, from 0 for strangers to 1 for twins.
        link_motion: Of Eq. 24's error.
        link_gap: Of the seconds between them.
        link_blind: Takes the likeness's place where there are no features.
        link_brief: There too, of one over the shorter tracklet's length.
        same_bias: The log odds before any cue.
        same_likeness: Of the set similarity, from 0 for strangers to 1 for twins.
        same_constraints: Of the overlaps and the hints, once they are propagated.
        same_level: Of the usual likeness of one person in this video.
        same_variety: Of how much more alike a track's best match usually is.
        same_size_gap: Of the log of the ratio of their boxes' areas.
        same_brief: Of how much shorter the shorter track is than most.
        same_absence: Of the time and the distance between them, within one shot of a crowd.
    """

    beta: float = _SHIPPED["beta"]
    gamma: float = _SHIPPED["gamma"]
    link: float = _SHIPPED["link"]
    coupling: float = _SHIPPED["coupling"]
    appearance: float = _SHIPPED["appearance"]
    link_bias: float = _SHIPPED["link_bias"]
    link_likeness: float = _SHIPPED["link_likeness"]
    link_motion: float = _SHIPPED["link_motion"]
    link_gap: float = _SHIPPED["link_gap"]
    link_blind: float = _SHIPPED["link_blind"]
    link_brief: float = _SHIPPED["link_brief"]
    same_bias: float = _SHIPPED["same_bias"]
    same_likeness: float = _SHIPPED["same_likeness"]
    same_constraints: float = _SHIPPED["same_constraints"]
    same_level: float = _SHIPPED["same_level"]
    same_variety: float = _SHIPPED["same_variety"]
    same_size_gap: float = _SHIPPED["same_size_gap"]
    same_brief: float = _SHIPPED["same_brief"]
    same_absence: float = _SHIPPED["same_absence"]

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            least, most = -LARGEST * ("_" in name), LARGEST_GAMMA if name == "gamma" else LARGEST
            check_number(f"The weight {name}", value, least, most)

    @staticmethod
    def learn(scenes: Iterable[Any], *, seed: int = 0, fresh: bool = False) -> "Weights":
        """Learn the weights from labelled scenes, for use on new videos.

        Args:
            scenes: Pairs of `Tracklets` and each face's true identity (-1 for none), or simulated scenes.
            seed: The same seed gives the same weights.
            fresh: Whether to learn from these scenes alone, which takes several of different kinds. By
                default the shipped weights are adapted to them.
        """
        from chmrf_pgm.models.joint.training import learn_weights
        from chmrf_pgm.tracks.scores import label_codes
        from chmrf_pgm.tracks.simulator import Scene
        from chmrf_pgm.tracks.tracklets import Tracklets

        check_count("seed", seed, least=0)
        labelled = []
        for number, scene in enumerate(scenes):
            pair = (scene.tracklets, scene.identity) if isinstance(scene, Scene) else scene
            if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[0], Tracklets):
                raise InputError(f"Scene {number} must be a pair: Tracklets, and the identity of each face.")
            identity = label_codes(pair[1], f"The identities of scene {number}", pair[0].n_faces)
            labelled += [(pair[0], identity)] * bool(len(identity))
        if fresh and 0 < len(labelled) < 3:
            warnings.warn(
                "Weights learned afresh from one or two scenes are often poor on other videos. Add scenes of "
                "other kinds, or adapt the shipped weights, which is the default.",
                stacklevel=2,
            )
        learned = learn_weights(labelled, None if fresh else asdict(Weights()), seed)
        return Weights(**{name: round(float(value), 3) for name, value in learned.items()})

    def save(self, path: PathLike) -> None:
        """Write the weights as JSON."""
        with whole_file(path) as scratch:
            stored = {"kind": KIND, "format_version": FORMAT_VERSION, "weights": asdict(self)}
            scratch.write_text(json.dumps(stored, indent=2, default=float) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: PathLike) -> "Weights":
        """Read what `save` wrote. A file of version 1 has four of the weights, and gets the shipped rest."""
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
