"""Prints the speed tables as Markdown. A figure that misses its target is marked."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import inputs
import numpy_peer
from beams import beams, filters, huge_beams, wide_beams
from chart import chart
from history import history
from replicas import replicas
from soak import soak
from stages import stages
from survey.ranking import survey
from tables import against, line, table
from timing import ROOT, Case, time_case, time_served
from torch_scripts import shards
from trie_index import huge_trie, tries
from verification import speculation

TOP_K_TOP_P = {"top_k": 50, "top_p": 0.9, "temperature": 0.8}
PENALISED = {**TOP_K_TOP_P, "repetition_penalty": 1.2}


def cases_on(rows: inputs.Rows) -> list[tuple[str, Case, float]]:
    """Each case's name, inputs and target, in floors."""
    shared = inputs.sharing_a_head(rows, 200)
    return [
        ("greedy", Case(rows, {"temperature": 0}), 1.2),
        ("temperature 0.8", Case(rows, {"temperature": 0.8}), 1.7),
        ("min-p 0.05", Case(rows, {"min_p": 0.05}), 1.4),
        ("top-k 50, top-p 0.9, temperature 0.8", Case(rows, TOP_K_TOP_P), 1.6),
        (
            "the same, 2,048 tokens penalised",
            Case(rows, PENALISED, inputs.history(rows, 2048)),
            3,
        ),
        (
            "the same, the top 200 among them",
            Case(shared, PENALISED, inputs.history(shared, 2048, 200)),
            3,
        ),
        ("top-p 0.9", Case(rows, {"top_p": 0.9}), 2.4),
        ("top-p 0.9, flat rows", Case(inputs.flat(rows.shape[1]), {"top_p": 0.9}), 4.5),
        ("top-5 logprobs", Case(rows, {"logprobs": 5}), 7),
    ]


def draws() -> None:
    columns = [
        "Settings",
        "Floor",
        "Tombola",
        "x floor",
        "Target",
        "llama.cpp",
        "numpy",
        "Speed-up",
    ]
    table("One draw: f32, vocabulary 128,256, in cache (us)", columns)
    charted = {}
    for name, case, target in cases_on(inputs.model_like(inputs.VOCAB)):
        ours = time_case(case)
        numpy_us = numpy_peer.time_draw(case.rows, case.settings, case.prompt)
        # llama.cpp's chain reports no logprobs.
        llama_us = None if "logprobs" in case.settings else time_case(case, "time_llama", runs=1).us
        peers = {"numpy": numpy_us} | ({"llama.cpp": llama_us} if llama_us else {})
        charted[name] = {"reading the row once": ours.floor_us, **peers, "Tombola": ours.us}
        line(
            name,
            f"{ours.floor_us:.2f}",
            f"{ours.us:.2f}",
            against(ours.floors, ours.floors <= target),
            target,
            f"{llama_us:,.0f}" if llama_us else "",
            f"{numpy_us:,.1f}",
            f"{min(peers.values()) / ours.us:.1f}",
        )
    title = "One draw from 128,256 f32 logits, on one core (logarithmic; left is faster)"
    (ROOT / "docs/speed.svg").write_text(chart(title, charted), encoding="utf-8")
    print(f"\nBack end: {ours.backend}. The chart is in docs/speed.svg.")


def types_and_back_ends(cases: list[tuple[str, Case, float]]) -> None:
    table(
        "Types, back ends and calls (x the time of f32 above)",
        ["Settings", "bf16", "f16", "AVX2", "Portable", "Stateless"],
    )
    for name, case, _ in cases:
        base = time_case(case)
        halves = [time_case(case, dtype=dtype).us / base.us for dtype in ("bf16", "f16")]
        avx2 = time_case(case, backend="avx2").us / base.us if base.backend == "avx512" else None
        line(
            name,
            *(against(ratio, ratio <= 1) for ratio in halves),
            against(avx2, avx2 <= 2) if avx2 else "",
            f"{time_case(case, backend='portable', runs=1).us / base.us:.1f}",
            f"{time_case(case, stateless=1).us / base.us:.2f}",
        )


def memory_and_threads(cases: list[tuple[str, Case, float]]) -> None:
    table(
        "From memory, and batches (us a row)",
        [
            "Settings",
            "Memory floor",
            "x that floor",
            "Batch 16",
            "Two threads, x",
            "Batch 256",
            "Two threads, x",
        ],
    )
    for name, case, _ in cases:
        cold = time_case(case, cold=1, runs=1)
        cells = [
            f"{cold.floor_us:.1f}",
            against(cold.floors, cold.floors <= (3 if "logprobs" in case.settings else 2)),
        ]
        for batch in (16, 256):
            one = time_case(case, batch=batch).us
            gain = one / time_case(case, batch=batch, threads=2).us
            cells += [f"{one:.2f}", against(gain, gain >= 1.7)]
        line(name, *cells)


def vocabularies() -> None:
    sets = {f"{vocab:,}": inputs.model_like(vocab) for vocab in (2048, 32_000, 262_144)}
    sets["gpt2's own rows"] = np.load(ROOT / "tests/data/gpt2.npy").astype(np.float32)
    table("Other vocabularies (us)", ["Settings", *sets])
    for across in zip(*map(cases_on, sets.values()), strict=True):
        cells = []
        for _, case, target in across:
            ours = time_case(case)
            allowance = 2 if case.rows.shape[1] < inputs.VOCAB else 0
            cells.append(against(ours.us, ours.us <= target * ours.floor_us + allowance))
        line(across[0][0], *cells)


def variants() -> None:
    cases = cases_on(inputs.model_like(inputs.VOCAB))
    types_and_back_ends(cases)
    memory_and_threads(cases)
    vocabularies()


def worst() -> None:
    truncations: dict[str, dict[str, float]] = {
        "none": {},
        "min-p 0.05": {"min_p": 0.05},
        "top-k 50": {"top_k": 50},
        "top-k 2,000": {"top_k": 2000},
        "top-k 100,000": {"top_k": 100_000},
        "top-p 0.9": {"top_p": 0.9},
        "top-p 0.001": {"top_p": 0.001},
        "all three": {"min_p": 1e-4, "top_k": 60_000, "top_p": 0.5},
    }
    table("Awkward rows (x floor)", ["Rows", *truncations, "top-p 0.9, half masked"])
    for name, make in inputs.SHAPES.items():
        plain = Case(make(inputs.VOCAB), {})
        cases = [replace(plain, settings=settings) for settings in truncations.values()]
        cases.append(
            replace(plain, settings={"top_p": 0.9}, mask=inputs.random_mask(inputs.VOCAB, 0.5))
        )
        floors = [(time_case(case, runs=1).floors, len(case.settings)) for case in cases]
        line(name, *(against(cost, cost <= (70 if count > 1 else 40), 1) for cost, count in floors))


def served() -> None:
    table(
        "A served step (us)",
        ["Step", "Transport", "Request bytes", "Echo", "Embedded", "Served", "x their sum"],
    )
    timings = time_served()
    for found in timings:
        times = (f"{found[name]:,.1f}" for name in ("echo_us", "embedded_us", "served_us"))
        ratio = float(found["ratio"])
        line(
            found["shape"],
            found["transport"],
            f"{found['request_bytes']:,}",
            *times,
            against(ratio, ratio <= 1.15),
        )
    transports([found for found in timings if found["transport"] == "unix"])


def transports(timings: list[dict[str, str | float]]) -> None:
    ways = ("embedded_us", "shared_us", "overlapped_us", "served_us")
    table(
        "Each way to draw (us a step, and the share of embedded tokens a second)",
        ["Step", "Embedded", "Shared memory", "Shared memory, two in flight", "Inline"],
    )
    for found in timings:
        embedded, *others = (float(found[way]) for way in ways)
        shared_target = 0.9 if str(found["shape"]).startswith("64 x") else 0
        cells = [
            f"{us:,.1f} ({against(embedded / us, embedded / us >= target)})"
            for us, target in zip(others, (shared_target, shared_target, 0), strict=True)
        ]
        line(found["shape"], f"{embedded:,.1f}", *cells)


PARTS: dict[str, Callable[..., None]] = {
    part.__name__: part
    for part in (
        *(survey, draws, stages, variants, worst, served, speculation, tries, huge_trie, beams),
        *(wide_beams, filters, huge_beams, replicas, soak, shards, history),
    )
}
ON_REQUEST = {"huge_trie", "huge_beams", "soak"}


def main() -> None:
    chosen = sys.argv[1:] or [name for name in PARTS if name not in ON_REQUEST]
    if not {word.split("=")[0] for word in chosen} <= set(PARTS):
        sys.exit(f"usage: tools/benchmark {' '.join(f'[{name}]' for name in PARTS)}")
    with open("/proc/cpuinfo") as about:
        model = next((text.partition(":")[2].strip() for text in about if "model name" in text), "")
    cpus = len(os.sched_getaffinity(0))
    print(f"{model or os.uname().machine}, {cpus} CPUs, numpy {np.__version__}.")
    for name, *values in (word.split("=") for word in chosen):
        PARTS[name](*values)


if __name__ == "__main__":
    main()
