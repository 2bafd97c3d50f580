"""The options that every command which fits the CHMRF shares."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chmrf_pgm.support.names import folded, one_line

if TYPE_CHECKING:
    from chmrf_pgm.models.chmrf import CHMRF
    from chmrf_pgm.models.fit import Fit

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
Replace = Annotated[
    bool, typer.Option("--replace", help="Overwrite another input's result, or your own files, there.")
]
Doubt = Annotated[bool, typer.Option(help="Work out probabilities, and the pairs worth asking about.")]
HintsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV of corrections, to add to the folder's own.")
]
DropHints = Annotated[bool, typer.Option("--drop-hints", help="Drop the corrections that the folder holds.")]
Gallery = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Named stills, in a folder for each person.")
]
Fps = Annotated[
    float | None, typer.Option(help="Frames a second of a tracks file. By default its own rate, or else 25.")
]
Mot = Annotated[
    bool | None,
    typer.Option(
        "--mot/--no-mot", help="Write mot.txt, a MOTChallenge result. By default, for a MOTChallenge input."
    ),
]

Detector = Annotated[
    str | None,
    typer.Option(
        metavar="yunet|viola-jones", help="By default YuNet, or the built-in one if it cannot be had."
    ),
]
DetectorModel = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="YuNet's weights, or hf:OWNER/REPOSITORY/FILE. By default downloaded."),
]
Features = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="sface (the default, if it can be had), arcface, dlib, appearance, pixels."
    ),
]
Models = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A folder with the networks' ONNX files, in place of a download."),
]
FeatureModel = Annotated[
    str | None, typer.Option(metavar="FILE", help="The weights for sface, arcface or dlib, or a hub name.")
]
Annotate = Annotated[
    bool, typer.Option("--annotate", help="Write annotated.mp4, with each face's box and name.")
]


def make_model(
    people: Annotated[
        int | None, typer.Option(metavar="K", help="At most this many people. By default it is chosen.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="joint|paper", help="One joint score, or the paper's Algorithms 1 to 3.")
    ] = "joint",
    engine: Annotated[
        str | None, typer.Option(metavar="NAME", help="The engine for the labels, such as icm or gibbs.")
    ] = None,
    set_metric: Annotated[
        str, typer.Option(metavar="NAME", help="How tracks are compared: nearest, mean, log-euclidean, ...")
    ] = "nearest",
    metric_learning: Annotated[
        str, typer.Option(metavar="whitening|itml|none", help="What is learned from the video's own tracks.")
    ] = "whitening",
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The factors' weights, learned from labelled scenes.")
    ] = None,
    nobody: Annotated[
        bool | None,
        typer.Option(
            "--nobody/--no-nobody",
            help="Leave false detections as person -1; or no one. By default, extras beyond --people.",
        ),
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Fit beta and gamma to this video.")] = False,
    init: Annotated[
        str, typer.Option(metavar="merge|random", help="Start from average linkage, or from random labels.")
    ] = "merge",
) -> "CHMRF":
    from chmrf_pgm.models.chmrf import CHMRF
    from chmrf_pgm.models.parameters import Weights

    return CHMRF(
        people,
        method=method,
        engine=engine,
        set_metric=set_metric,
        metric_learning=metric_learning,
        weights=Weights() if weights is None else Weights.load(weights),
        nobody=nobody,
        tune=tune,
        init=init,
    )


def front_end(
    detector: Detector = None,
    detector_model: DetectorModel = None,
    features: Features = None,
    feature_model: FeatureModel = None,
    models: Models = None,
) -> dict[str, Any]:
    """The arguments of `fit_video` that decide how faces are found and described."""
    return locals()


def fitting(
    seed: Seed = 0,
    drop_hints: DropHints = False,
    gallery: Gallery = None,
    doubt: Doubt = True,
    mot: Mot = None,
    replace: Replace = False,
) -> dict[str, Any]:
    """The arguments that `fit_tracks`, `fit_video` and a batch's `Recipe` share."""
    return locals()


def shared(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of each function, and pass it what that function makes of them.

    With ``@shared(model=make_model)``, the user sees ``--people`` and the rest, and the command gets a model.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def run(**given: Any) -> None:
            made = {name: groups[name](**{key: given.pop(key) for key in members[name]}) for name in groups}
            command(**given, **made)

        own = [option for name, option in signature(command).parameters.items() if name not in groups]
        options = own + [option for group in members.values() for option in group.values()]
        vars(run)["__signature__"] = Signature([one.replace(kind=one.KEYWORD_ONLY) for one in options])
        run.__annotations__ = {option.name: option.annotation for option in options}
        return run

    return decorate


def summary(fit: "Fit", out: Path) -> str:
    counts = fit.diagnostics
    faces, tracklets, tracks = (
        f"{counts[things]:,} {things[:-1] if counts[things] == 1 else things}"
        for things in ("faces", "tracklets", "tracks")
    )
    unmatched = [name for name in fit._gallery or () if folded(name) not in map(folded, fit.names.values())]
    lists = {"Named": list(fit.names.values()), "In the gallery, but not found": unmatched}
    return (
        f"{faces} in {tracklets}: {tracks}, "
        f"{fit.n_people:,} {'person' if fit.n_people == 1 else 'people'}. Results are in {out}"
    ) + "".join(f"\n{title}: {one_line(', '.join(names))}" for title, names in lists.items() if names)
