"""Progress bars and Ctrl-C for long runs. Nothing here touches standard output."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

QUIET_SECONDS = 1.0

_outermost = threading.local()


@contextmanager
def progress_bar(
    title: str, total: float | None, show: bool | None = None
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far.

    By default the bar appears on a terminal only, once the run has proved long; ``show`` forces it on or off.
    A run inside another leaves the display to the outer one.
    """
    if getattr(_outermost, "has_bar", False):
        yield lambda done: None
        return
    wanted = sys.stderr.isatty() if show is None else show
    due = time.perf_counter() + (0.0 if show else QUIET_SECONDS)
    bar: Any = None

    def report(done: float) -> None:
        nonlocal bar
        if bar is None and wanted and time.perf_counter() >= due:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            display = Progress(console=Console(stderr=True), transient=not show, redirect_stdout=False)
            bar = stack.enter_context(display)
            bar.add_task(escape(title), total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        _outermost.has_bar = True
        stack.callback(setattr, _outermost, "has_bar", False)
        yield report


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that a loop can stop between steps. A second one raises as usual.

    Nested loops share the flag, so all of them stop.
    """
    if (shared := getattr(_outermost, "interrupt", None)) is not None:
        yield shared
        return
    pressed = _outermost.interrupt = threading.Event()
    # Only the main thread receives signals, and a program's own handler is not ours to replace.
    listening = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )

    def on_interrupt(*_: object) -> None:
        pressed.set()
        os.write(2, b"\nStopping after this step. Press Ctrl-C again to stop at once.\n")
        signal.signal(signal.SIGINT, signal.default_int_handler)

    if listening:
        signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield pressed
    finally:
        _outermost.interrupt = None
        if listening:
            signal.signal(signal.SIGINT, signal.default_int_handler)
