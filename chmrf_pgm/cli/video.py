"""``chmrf video``"""

from pathlib import Path
from typing import Annotated

import typer

from chmrf_pgm.cli import options


def video(
    video: Annotated[Path, typer.Argument(help="A local video file.")],
    out: options.Out,
    people: options.People = None,
    detector: options.Detector = "viola-jones",
    detector_model: options.DetectorModel = None,
    detections: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own boxes, in place of the detector.")
    ] = None,
    features: options.Features = "appearance",
    feature_model: options.FeatureModel = None,
    hints: options.HintsFile = None,
    gallery: options.Gallery = None,
    annotate: options.Annotate = False,
    mot: options.Mot = None,
    method: options.Method = "joint",
    engine: options.EngineName = None,
    seed: options.Seed = 0,
    set_metric: options.SetMetric = "nearest",
    metric_learning: options.MetricLearning = "whitening",
    weights: options.WeightsFile = None,
    nobody: options.Nobody = False,
    tune: options.Tune = False,
    doubt: options.Doubt = True,
) -> None:
    """Tell who is on screen in a video, and when."""
    from chmrf_pgm.pipeline.from_video import fit_video

    result = fit_video(
        video,
        out,
        model=options.make_model(people, method, engine, set_metric, metric_learning, weights, nobody, tune),
        detector=detector,
        detector_model=detector_model,
        detections=detections,
        features=features,
        feature_model=feature_model,
        seed=seed,
        hints=hints,
        gallery=gallery,
        doubt=doubt,
        mot=bool(mot),
        annotate=annotate,
    )
    typer.echo(options.summary(result, out))
