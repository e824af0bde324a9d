"""Refuses an interpreter that the native modules would crash. It is imported before them."""

import sys

# Objects have another layout without the GIL, yet Python 3.13 and 3.14 load the modules.
if "t" in sys.abiflags:
    raise ImportError("Tombola does not run on a free-threaded Python; use a build with the GIL")
