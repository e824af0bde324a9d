"""Makes vLLM sample through Tombola when TOMBOLA_VLLM is 1, or the address of a tombolad.

vLLM imports this package in each of its processes wherever the wheel is installed, so it stands
apart from `tombola`, and imports nothing more until the variable is set. See docs/vllm.md.
"""

import os


def register() -> None:
    """The entry point in the group `vllm.general_plugins`."""
    if os.environ.get("TOMBOLA_VLLM", "") in ("", "0"):
        return
    from . import startup

    startup.check_release()
    from . import hooks

    hooks.install()
