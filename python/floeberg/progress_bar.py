"""Draws the progress of long work on a terminal or in a notebook, and erases it afterwards."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from typing import Any

from floeberg import notebook, progress

_QUIET_SECONDS = 1.0
_NOTEBOOK_REFRESH_SECONDS = 0.5


@contextmanager
def showing_progress(stage: str) -> Iterator[None]:
    """Show the progress of the block once it has taken a second, if someone can be watching.

    `stage` names the work until it reports a stage of its own. If the caller already listens to
    progress, as the command line does, nothing more is drawn.
    """
    with _bar():
        progress.report(stage, 0, 0)
        yield


def _bar() -> AbstractContextManager[object]:
    # The bars of several threads would overwrite each other.
    if progress.has_listener() or threading.current_thread() is not threading.main_thread():
        return nullcontext()
    if _is_notebook():
        return _notebook_bar(_QUIET_SECONDS)
    return terminal_bar(_QUIET_SECONDS) if _is_terminal() else nullcontext()


def _is_notebook() -> bool:
    ipython: Any = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # The program has no standard error, or has closed it.
        return False


@contextmanager
def terminal_bar(after: float, escape: Callable[[str], str] = str) -> Iterator[progress.Listener]:
    """Draw a bar on standard error after `after` seconds. `escape` makes a stage's name safe."""
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    bar = bars.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task, process = bar.add_task("Working", total=None), os.getpid()

    def show(stage: str, done: int, total: int) -> None:
        if os.getpid() != process:  # A forked worker inherits the bar, and perhaps a held lock.
            return
        is_new = escape(stage) != bar.tasks[0].description
        # Rich stops the clock of a bar that reaches its total, so keep the total out of reach.
        bar.tasks[0].total = total * 1.001 or None
        bar.update(task, description=escape(stage), completed=done, refresh=is_new)

    timer = threading.Timer(after, bar.start)
    timer.start()
    try:
        if not after:
            timer.join()
        with progress.listening(show):
            yield show
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


@contextmanager
def _notebook_bar(after: float) -> Iterator[None]:
    """Keep a bar in the cell's output up to date. It is plain HTML, so it needs no widgets."""
    latest, started, finished = ("Working", 0, 0), time.monotonic(), threading.Event()

    def remember(stage: str, done: int, total: int) -> None:
        nonlocal latest
        latest = stage, done, total

    def bundle() -> dict[str, str]:
        stage, done, total = latest
        share = f" {done / total:.0%}," if total else ""
        text = f"{stage}:{share} {time.monotonic() - started:.0f} s"
        return {"text/plain": text, "text/html": notebook.bar(text, done, total)}

    def draw() -> None:
        if finished.wait(after):
            return
        output = sys.modules["IPython"].display.display(bundle(), raw=True, display_id=True)
        while not finished.wait(_NOTEBOOK_REFRESH_SECONDS):
            output.update(bundle(), raw=True)
        output.update({"text/plain": "", "text/html": ""}, raw=True)

    # The context tells the kernel which cell the output belongs to.
    drawer = threading.Thread(target=copy_context().run, args=[draw], daemon=True)
    drawer.start()
    try:
        with progress.listening(remember):
            yield
    finally:
        finished.set()
        drawer.join()
