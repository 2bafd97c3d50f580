"""``chmrf index``"""

from pathlib import Path
from typing import Annotated

import typer


def index(
    out: Annotated[Path, typer.Option(metavar="INDEX", help="The index's folder. Later calls add to it.")],
    results: Annotated[
        list[Path] | None,
        typer.Argument(metavar="RESULT_DIR", help="Folders that chmrf video or chmrf fit wrote."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A saved DSH feature head, to make a new index's codes."),
    ] = None,
    embedder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Your name for features made elsewhere, comparable across videos."),
    ] = None,
    remove: Annotated[str | None, typer.Option(metavar="VIDEO", help="Take this video out instead.")] = None,
) -> None:
    """Add videos' results to an index, for chmrf search."""
    if bool(results) == (remove is not None):
        raise typer.BadParameter("give result folders to add, or else --remove VIDEO")

    from chmrf_pgm.retrieval.index import CharacterIndex
    from chmrf_pgm.retrieval.indexing import add_results
    from chmrf_pgm.support.names import one_line

    series = CharacterIndex(out)
    if remove is not None:
        series.remove(remove)
    if results:
        _, changes = add_results(out.resolve(), results, model, embedder, progress=None)
        for folder, change in zip(results, changes, strict=True):
            typer.echo(f"{change.outcome:<10} {one_line(str(folder))}")
            for old in change.gone:
                entry = one_line(f"{old.video}, from {old.tracks_file}")
                typer.echo(f"{'':<10} in place of the same video's entry: {entry}")
    tracks, videos = len(series), len(series.videos)
    typer.echo(
        f"{one_line(str(out))} has {tracks:,} track{'s' * (tracks != 1)} "
        f"of {videos:,} video{'s' * (videos != 1)}."
    )
