"""One line on stderr that shows long work going on, and is gone when the work ends."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from waypost.protocol.formats.text import printable

if TYPE_CHECKING:
    from threading import Event

_QUIET_S = 0.5  # Most work ends sooner, and never loads rich.
_FRAME_S = 0.1
_BAR_CELLS = 20
_ERASE = "\r\x1b[K"


class Progress:
    """The work may change `label`, `total` and `done` as it goes."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self.label = label
        self.total = total
        self.done = 0


def _in_foreground() -> bool:
    """A background job must not write over its shell's prompt."""
    try:
        return os.tcgetpgrp(2) == os.getpgrp()
    except OSError:
        return False


def _animate(work: Progress, ended: "Event") -> None:
    began = time.monotonic()
    if ended.wait(_QUIET_S):
        return

    from rich import progress as rich
    from rich.table import Column

    from waypost.client.views.screen import terminal

    console, is_shown = terminal(stderr=True), False
    display = rich.Progress(
        rich.SpinnerColumn(),
        rich.TimeElapsedColumn(),
        rich.BarColumn(_BAR_CELLS),
        rich.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=console,
        get_time=time.monotonic,
        expand=True,
    )
    task = display.add_task("", total=None)
    display.tasks[0].start_time = began
    # The frames are written here, because rich's live display would hide the cursor, which stays hidden
    # after Ctrl-Z or a kill, and would go on drawing in the background.
    with suppress(OSError):  # The work goes on when its terminal has gone.
        while not ended.wait(_FRAME_S):
            if is_shown := _in_foreground():
                count = f"{work.done}/{work.total} " if work.total else f"{work.done} " if work.done else ""
                label = count + printable(work.label)
                display.update(task, description=label, total=work.total, completed=work.done)
                with console.capture() as frame:
                    console.print(display, width=console.width - 1)
                os.write(2, (_ERASE + frame.get().partition("\n")[0]).encode())
        if is_shown:
            os.write(2, _ERASE.encode())


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Progress]:
    """Show progress while the block runs, if stderr is a terminal. Print nothing else inside it."""
    work = Progress(label, total)
    if not os.isatty(2) or os.environ.get("TERM") == "dumb":
        yield work
        return

    from threading import Event, Thread

    ended = Event()
    painter = Thread(target=_animate, args=(work, ended), daemon=True)
    painter.start()
    try:
        yield work
    finally:
        ended.set()
        painter.join()
