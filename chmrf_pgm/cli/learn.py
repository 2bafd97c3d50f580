"""``chmrf learn``"""

from pathlib import Path
from typing import Annotated

import typer

from chmrf_pgm.cli import options


def learn(
    scenes: Annotated[
        list[Path],
        typer.Argument(help="Tracks files. Beside NAME.npz, NAME.truth.txt has each row's identity."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSON file for the weights.")],
    fresh: Annotated[
        bool,
        typer.Option("--fresh", help="Learn from these scenes alone. By default, adapt the shipped weights."),
    ] = False,
    seed: options.Seed = 0,
    replace: options.Replace = False,
) -> None:
    """Learn the CHMRF's weights from labelled scenes, for --weights."""
    from dataclasses import asdict

    from chmrf_pgm.models.parameters import KIND, Weights
    from chmrf_pgm.support.folders import claim_file
    from chmrf_pgm.tracks.files import read_tracklets
    from chmrf_pgm.tracks.truth import read_identities

    truths = [path.with_suffix(".truth.txt") for path in scenes]
    claim_file(out, KIND.encode(), reads=[*scenes, *truths], replace=replace)
    labelled = [
        (tracklets := read_tracklets(path), read_identities(truth, tracklets.n_faces))
        for path, truth in zip(scenes, truths, strict=True)
    ]
    weights = Weights.learn(labelled, seed=seed, fresh=fresh)
    weights.save(out)
    typer.echo("\n".join(f"{name:<17}{value:>8.3f}" for name, value in asdict(weights).items()))
