"""Hands the unfinished inputs to a cluster, and reports each as it ends."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from chmrf_pgm.batch.cluster import local_client, remote_client, usable_cores
from chmrf_pgm.batch.folders import assign_folders, release_if_unused
from chmrf_pgm.batch.jobs import Job, Outcome, Recipe
from chmrf_pgm.pipeline.gallery import list_stills
from chmrf_pgm.support.checks import check_count, check_number
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.extras import require


def run_batch(
    files: Sequence[Path],
    out: Path,
    recipe: Recipe,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    force: bool = False,
) -> Generator[Outcome, None, None]:
    """Yield one outcome for each distinct file. A cluster is started only if there is work for it."""
    _check(recipe, scheduler, workers)
    sources = []
    for source in {file.resolve(): file.absolute() for file in files}.values():
        if source.is_file():
            sources.append(source)
        else:
            problem = "It is not a file" if source.exists() else "It does not exist"
            yield Outcome(source, None, "failed", f"{problem}. Give a video or a tracks file.")

    folders, jobs = assign_folders(sources, out.absolute()), []
    try:
        for job in (Job(source, folders[source], recipe) for source in sources):
            if not force and job.is_finished():
                yield Outcome(job.source, job.folder, "skipped", "already finished")
            else:
                jobs.append(job)
        if not jobs:
            return
        # The longest go first, so that no worker starts a film when the others are nearly done.
        jobs.sort(key=lambda job: -job.source.stat().st_size)
        if scheduler:
            with remote_client(scheduler) as client:
                yield from _run_jobs(client, jobs, at_once=len(jobs), is_local=False)
        else:
            workers = min(workers or usable_cores(), len(jobs))
            with local_client(workers) as client:
                # Dask blames a worker's death on every job in its queue, so none is kept waiting there.
                yield from _run_jobs(client, jobs, at_once=workers, is_local=True)
    finally:
        for folder in folders.values():
            release_if_unused(folder)


def _check(recipe: Recipe, scheduler: str | None, workers: int | None) -> None:
    """A mistake that every input would meet is reported once."""
    require("distributed", "batch")
    check_count("seed", recipe.seed, least=0)
    if recipe.fps is not None:
        check_number("fps", recipe.fps, least=1e-9)
    if recipe.gallery:
        list_stills(recipe.gallery)
    if workers is not None:
        check_count("The number of workers", workers)
        if scheduler:
            raise InputError("--workers sizes the local cluster, so it cannot go with --scheduler. Drop one.")


def _run_jobs(client: Any, jobs: list[Job], at_once: int, is_local: bool) -> Iterator[Outcome]:
    """If a worker dies, Dask gives its job to another, which resumes a video from the faces already saved."""
    distributed = require("distributed", "batch")
    waiting, running = iter(jobs), {}
    ended = distributed.as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for job in itertools.islice(waiting, count):
            future = client.submit(Job.run, job, is_local, pure=False)
            running[future] = job
            ended.add(future)

    submit(at_once)
    for future in ended:
        job = running.pop(future)
        try:
            outcome = future.result()
        except distributed.KilledWorker:
            reason = "Every worker that tried it died, perhaps for lack of memory. Try it with fewer workers."
            outcome = Outcome(job.source, job.folder, "failed", reason)
        except Exception as error:  # Whatever one input does, the others must finish.
            outcome = Outcome(job.source, job.folder, "failed", f"{type(error).__name__}: {error}")
        future.release()  # Or Dask would do the job again if its worker died later.
        submit(1)
        yield outcome
