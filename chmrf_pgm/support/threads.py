"""Spreading kernels, which release the GIL, over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")

# In updates of one state's number. Below this, starting a thread costs more than it saves.
WORTH_A_THREAD = 400_000


def thread_count() -> int:
    """The cores that this process may use, or ``NUMBA_NUM_THREADS`` if that is set."""
    return numba.config.NUMBA_NUM_THREADS


def in_parallel(task: Callable[[Piece], Outcome], pieces: Sequence[Piece], work: int) -> list[Outcome]:
    """``task`` of each piece. No piece may write what another reads, so no result depends on the threads.

    No thread outlives the call. Numba's own pool does, and then cannot survive both a fork and two callers.
    """
    threads = min(thread_count(), len(pieces), 1 + work // WORTH_A_THREAD)
    if threads <= 1:
        return [task(piece) for piece in pieces]

    def share(thread: int) -> list[Outcome]:
        return [task(piece) for piece in pieces[thread::threads]]

    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(share, range(1, threads))
        shares = [share(0), *others]
    return [shares[place % threads][place // threads] for place in range(len(pieces))]
