"""The wheel's two commands. They are outside `tombola` so that they start without numpy."""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    path = os.path.join(os.path.dirname(__file__), name)
    os.execv(path, [path, *sys.argv[1:]])


def tombola() -> None:
    _become("tombola")


def tombolad() -> None:
    _become("tombolad")
