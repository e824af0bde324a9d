"""A thousand streams at once, and a long run with churn. Every token is checked."""

import time
from contextlib import ExitStack

from fleet import Server, loading, run_load, serving
from tables import against, line, table

STREAMS = 1000
SAMPLES = 10
SETTINGS = ("--top-p=0.9", "--repetition-penalty=1.1")
CHECKED = ("--check", "--vocab-size=32000", "--batch=8", "--concurrency=2", "--warm-up=0")
WORKLOADS = {
    "plain, inline": SETTINGS,
    "speculative, shm": (*SETTINGS, "--workload=speculative", "--rule=block", "--transport=shm"),
    "beam, shm": ("--workload=beam", "--length=8", "--transport=shm"),
}


def many_streams() -> None:
    table(
        f"{STREAMS:,} streams at once, vocabulary 32,000",
        ["Load", "Tokens/s", "p50 (ms)", "p99 (ms)", "Errors", "Server's memory (MiB)"],
    )
    for name, flags in (("closed loop", []), ("2,000 steps/s", ["--rate=2000"])):
        flags += ["--check", "--vocab-size=32000", f"--concurrency={STREAMS}", "--progress"]
        with serving() as server, loading(server.address, *flags, "--duration=5") as load:
            load.await_progress("steps")
            time.sleep(4)
            resident = server.resident_mib()
            figures = load.figures()
        times = (f"{figures['latency_us'][name] / 1000:.1f}" for name in ("p50", "p99"))
        line(name, f"{figures['tokens_per_s']:,.0f}", *times, figures["errors"], f"{resident:.0f}")


def churn(server: Server, until: float) -> int:
    """Clients come, and then leave or are killed. Returns how many streams they opened."""
    flags = (*CHECKED, "--concurrency=16")
    visits = 0
    while time.monotonic() < until:
        run_load(server.address, *flags, "--duration=0.1")
        with loading(server.address, *flags, "--transport=shm", "--progress") as doomed:
            doomed.await_progress("steps")
        visits += 32
    return visits


def long_run(seconds: float) -> None:
    table(f"A soak of {seconds:g} s", ["Seconds", "Streams that came and went", "Resident (MiB)"])
    with serving() as server, ExitStack() as stack:
        loads = {
            name: stack.enter_context(
                loading(server.address, *CHECKED, *flags, f"--duration={seconds}")
            )
            for name, flags in WORKLOADS.items()
        }
        start, visits, resident = time.monotonic(), 0, []
        for sample in range(1, SAMPLES + 1):
            visits += churn(server, start + seconds * (sample - 0.5) / SAMPLES)
            resident.append(server.resident_mib())
            line(f"{time.monotonic() - start:.0f}", f"{visits:,}", f"{resident[-1]:.1f}")
        growth = max(resident[SAMPLES // 2 :]) / max(resident[: SAMPLES // 2])
        print(f"\nThe second half's peak is {against(growth, growth <= 1.1)} x the first half's.")
        table("What the soak checked", ["Workload", "Tokens", "Sequences", "Errors"])
        for name, load in loads.items():
            figures = load.figures()
            line(name, *(f"{figures[key]:,}" for key in ("tokens", "sequences", "errors")))


def soak(seconds: str = "600") -> None:
    many_streams()
    long_run(float(seconds))
