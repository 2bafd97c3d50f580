"""``chmrf batch``"""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from chmrf_pgm.cli import options


def batch(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Videos and tracks files.", readable=False)
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each input's results go in DIR/STEM.")],
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A running Dask scheduler, in place of a local one.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local worker processes. By default one a core.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Fit finished inputs again.")] = False,
    people: options.People = None,
    detector: options.Detector = "viola-jones",
    detector_model: options.DetectorModel = None,
    features: options.Features = "appearance",
    feature_model: options.FeatureModel = None,
    gallery: options.Gallery = None,
    annotate: options.Annotate = False,
    mot: options.Mot = None,
    fps: options.Fps = None,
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
    """Run many videos or tracks files on Dask. Finished inputs are skipped."""
    from chmrf_pgm.batch.jobs import Recipe
    from chmrf_pgm.batch.runner import run_batch
    from chmrf_pgm.video.settings import Settings
    from chmrf_pgm.video.weights import lasting_name

    recipe = Recipe(
        model=options.make_model(people, method, engine, set_metric, metric_learning, weights, nobody, tune),
        front_end=Settings(
            detector, lasting_name(detector_model), None, features, lasting_name(feature_model)
        ),
        seed=seed,
        gallery=gallery and gallery.absolute(),
        doubt=doubt,
        mot=mot,
        annotate=annotate,
        fps=fps,
    )
    as_given = {file.absolute(): typer.format_filename(file) for file in files}
    total = len({file.resolve() for file in files})
    tally: Counter[str] = Counter()
    with closing(
        run_batch(files, out, recipe, scheduler=scheduler, workers=workers, force=force)
    ) as outcomes:
        for outcome in outcomes:
            name = as_given[outcome.source]
            tally[outcome.state] += 1
            for warning in outcome.warnings:
                typer.echo(f"warning: {name}: {warning}", err=True)
            if outcome.state == "failed" or outcome.folder is None:
                typer.echo(f"error: {name}: {outcome.message}", err=True)
            else:
                folder = typer.format_filename(out / outcome.folder.name)
                typer.echo(f"[{tally.total()}/{total}] {outcome.state} {name} -> {folder}: {outcome.message}")
    typer.echo(", ".join(f"{tally[state]:,} {state}" for state in ("done", "skipped", "failed")))
    if tally["failed"]:
        raise typer.Exit(1)
