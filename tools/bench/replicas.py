"""The pause of a failover, what being ready for one costs, and how many servers a fleet needs."""

import signal
from statistics import median

from fleet import Figures, loading, run_load, serving, socket_addresses
from inputs import VOCAB
from tables import line, table

SMALL_ROWS = ("--vocab-size=1000", "--transport=shm")
ENDLESS = ("--max-tokens=10000000", "--prompt-length=2000", "--repetition-penalty=1.1")
RUNS = 3


def across_a_move(sequences: int, ending: signal.Signals) -> Figures:
    flags = (*SMALL_ROWS, *ENDLESS, f"--batch={sequences}", "--warm-up=0.6", "--duration=0.8")
    with (
        socket_addresses(2) as addresses,
        serving(addresses[0]) as first,
        loading(",".join(addresses), *flags, "--progress") as load,
    ):
        load.await_progress("warming up")
        with serving(addresses[1]):
            load.await_progress("steps")
            first.process.send_signal(ending)
            return load.figures()


def pauses() -> None:
    table(
        "The slowest step across a failover: 2,000-token prompts, with a penalty (ms)",
        ["Sequences", "Usual step", "Server killed", "Server drains"],
    )
    for sequences in (1, 16, 256):
        runs = [
            [across_a_move(sequences, ending)["latency_us"] for _ in range(RUNS)]
            for ending in (signal.SIGKILL, signal.SIGTERM)
        ]
        times = [median(run["p50"] for run in runs[0])]
        times += [median(run["max"] for run in each) for each in runs]
        line(sequences, *(f"{time / 1000:.2f}" for time in times))


def mirroring() -> None:
    table(
        "Keeping the backup: the median step on rows of 1,000 logits (us)",
        ["Batch", "No failover", "With failover"],
    )
    with serving() as server:
        for batch in (1, 64):
            flags = (*SMALL_ROWS, f"--batch={batch}", "--warm-up=0.2", "--duration=0.5")
            pairs = [
                [
                    run_load(server.address, *flags, *extra)["latency_us"]["p50"]
                    for extra in (["--no-failover"], [])
                ]
                for _ in range(RUNS)
            ]
            line(batch, *(f"{min(times):.1f}" for times in zip(*pairs, strict=True)))


def sizing() -> None:
    rates = (10_000, 100_000, 1_000_000)
    table(
        f"Sizing: bf16, vocabulary {VOCAB:,}, top-p 0.9; busy server cores, and Gbit/s of logits",
        ["Transport, batch", "Server CPU a token (us)", *(f"{rate:,} tokens/s" for rate in rates)],
    )
    for transport in ("inline", "shm"):
        for batch in (1, 16, 64):
            flags = (f"--transport={transport}", f"--batch={batch}", f"--vocab-size={VOCAB}")
            with serving() as server:
                before = server.cpu_seconds()
                figures = run_load(
                    server.address, *flags, "--top-p=0.9", "--warm-up=0", "--duration=2"
                )
                cost = (server.cpu_seconds() - before) / figures["tokens"]
            bits = 16 * VOCAB if transport == "inline" else 0
            cells = (
                f"{cost * rate:.1f}" + (f", {bits * rate / 1e9:,.0f} Gbit/s" if bits else "")
                for rate in rates
            )
            line(f"{transport}, {batch}", f"{cost * 1e6:.1f}", *cells)


def replicas() -> None:
    pauses()
    mirroring()
    sizing()
