"""Making the full client quicker to load. Only for a process of Waypost's own, not for the Python API."""

import _signal  # type: ignore[import-not-found]
import gc
import sys

_YOUNG_OBJECTS = 100_000  # Loading makes fewer than this, and hardly any of them become garbage.


def speed_up_imports() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    if "msgspec" in sys.modules or "typing_extensions" in sys.modules:
        return
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGINT])  # Ctrl-C would crash its set-up.
    # msgspec takes typing_extensions if that is installed, and with it `inspect`, which adds a sixth to a
    # direct call. Our messages need only `typing`, which msgspec falls back on. This entry is Python's
    # documented way to make an import fail.
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    try:
        import msgspec  # noqa: F401
    finally:
        del sys.modules["typing_extensions"]
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
