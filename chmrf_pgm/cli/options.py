"""The options that every command which fits the CHMRF shares."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chmrf_pgm.support.names import folded, one_line

if TYPE_CHECKING:
    from chmrf_pgm.models.chmrf import CHMRF
    from chmrf_pgm.models.fit import Fit

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
People = Annotated[
    int | None, typer.Option(metavar="K", help="At most this many people. By default it is chosen.")
]
Method = Annotated[
    str, typer.Option(metavar="joint|paper", help="One joint score, or the paper's Algorithms 1 to 3.")
]
EngineName = Annotated[
    str | None, typer.Option(metavar="NAME", help="The engine for the labels, such as icm or gibbs.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
SetMetric = Annotated[
    str, typer.Option(metavar="NAME", help="How tracks are compared: nearest, mean, log-euclidean, ...")
]
MetricLearning = Annotated[
    str, typer.Option(metavar="whitening|itml|none", help="What is learned from the video's own tracks.")
]
WeightsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The factors' weights, learned from labelled scenes.")
]
Nobody = Annotated[bool, typer.Option("--nobody", help="Leave false detections as nobody, person -1.")]
Tune = Annotated[bool, typer.Option("--tune", help="Learn beta from the first answer, and solve again.")]
Doubt = Annotated[bool, typer.Option(help="Work out probabilities, and the pairs worth asking about.")]
HintsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV of corrections: hint,tracklet,value.")
]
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
    str, typer.Option(metavar="viola-jones|yunet", help="YuNet finds far more faces, but needs its weights.")
]
DetectorModel = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="YuNet's weights, or hf:OWNER/REPOSITORY/FILE. By default downloaded."),
]
Features = Annotated[
    str,
    typer.Option(metavar="NAME", help="How faces are described: appearance, pixels, sface, arcface, dlib."),
]
FeatureModel = Annotated[
    str | None, typer.Option(metavar="FILE", help="The weights for sface, arcface or dlib, or a hub name.")
]
Annotate = Annotated[
    bool, typer.Option("--annotate", help="Write annotated.mp4, with each face's box and name.")
]


def make_model(
    people: int | None,
    method: str,
    engine: str | None,
    set_metric: str,
    metric_learning: str,
    weights: Path | None,
    nobody: bool,
    tune: bool,
) -> "CHMRF":
    from chmrf_pgm.models.chmrf import CHMRF
    from chmrf_pgm.models.weights import Weights

    return CHMRF(
        people,
        method=method,
        engine=engine,
        set_metric=set_metric,
        metric_learning=metric_learning,
        weights=Weights() if weights is None else Weights.load(weights),
        nobody=nobody,
        tune=tune,
    )


def summary(fit: "Fit", out: Path) -> str:
    counts = fit.diagnostics
    unmatched = [name for name in fit._gallery or () if folded(name) not in map(folded, fit.names.values())]
    lists = {"Named": list(fit.names.values()), "In the gallery, but not found": unmatched}
    return (
        f"{counts['faces']:,} faces in {counts['tracklets']:,} tracklets: {counts['tracks']:,} tracks, "
        f"{fit.n_people:,} {'person' if fit.n_people == 1 else 'people'}. Results are in {out}"
    ) + "".join(f"\n{title}: {one_line(', '.join(names))}" for title, names in lists.items() if names)
