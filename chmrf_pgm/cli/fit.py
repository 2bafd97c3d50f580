"""``chmrf fit``"""

from pathlib import Path
from typing import Annotated

import typer

from chmrf_pgm.cli import options


def fit(
    tracks: Annotated[Path, typer.Argument(help="A tracks file (.npz or CSV), or a MOTChallenge file.")],
    out: options.Out,
    people: options.People = None,
    method: options.Method = "joint",
    engine: options.EngineName = None,
    seed: options.Seed = 0,
    hints: options.HintsFile = None,
    gallery: options.Gallery = None,
    mot: options.Mot = None,
    set_metric: options.SetMetric = "nearest",
    metric_learning: options.MetricLearning = "whitening",
    weights: options.WeightsFile = None,
    nobody: options.Nobody = False,
    tune: options.Tune = False,
    doubt: options.Doubt = True,
    feature_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Features kept beside the tracks.")
    ] = None,
    fps: options.Fps = None,
) -> None:
    """Cluster tracklets into people, and link them into tracks."""
    from chmrf_pgm.pipeline.from_tracks import fit_tracks

    result = fit_tracks(
        tracks,
        out,
        model=options.make_model(people, method, engine, set_metric, metric_learning, weights, nobody, tune),
        seed=seed,
        hints=hints,
        gallery=gallery,
        doubt=doubt,
        mot=mot,
        features=feature_file,
        fps=fps,
    )
    typer.echo(options.summary(result, out))
