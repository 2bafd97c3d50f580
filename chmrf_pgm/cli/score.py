"""``chmrf score``"""

import json
from pathlib import Path
from typing import Annotated

import typer

MEANINGS = {
    "accuracy": "faces named rightly, under the best one-to-one naming",
    "nmi": "normalised mutual information of people and identities",
    "PT": "predicted tracks",
    "MT": "true trajectories that one track mostly covers",
    "Frag": "changes of track along true trajectories",
    "IDS": "changes of identity along predicted tracks",
    "GT": "true trajectories",
    "found": "labelled boxes that were found",
    "IDF1": "harmonic mean of IDP and IDR",
    "IDP": "found boxes with the right identity",
    "IDR": "labelled boxes with the right identity",
}


def score(
    result: Annotated[Path, typer.Argument(help="A result folder, its faces.csv, or a MOTChallenge result.")],
    truth_file: Annotated[
        Path | None,
        typer.Argument(
            metavar="TRUTH",
            help="One identity for each row, a CSV of labelled boxes, or a MOTChallenge gt.txt.",
        ),
    ] = None,
    truth: Annotated[Path | None, typer.Option(help="The same as TRUTH.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with shares from 0 to 1.")] = False,
) -> None:
    """Score a result against the true identities."""
    given = [path for path in (truth_file, truth) if path is not None]
    if len(given) != 1:
        raise typer.BadParameter("give the truth once: chmrf score RESULT TRUTH")

    from chmrf_pgm.tracks.truth import score_files

    scores = score_files(result, given[0])
    if as_json:
        typer.echo(json.dumps(scores))
        return
    for name, value in scores.items():
        shown = str(value) if isinstance(value, int) else f"{value:.3f}" if name == "nmi" else f"{value:.1%}"
        typer.echo(f"{'NMI' if name == 'nmi' else name:<9}{shown:>7}  {MEANINGS[name]}")
