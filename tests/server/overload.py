"""Measures what costly clients and bursts do to their neighbours, and prints two tables.

Usage: tools/bazel run //tests/server:overload [-- costly | burst]
"""

import contextlib
import itertools
import json
import sys
import time

from harness import (
    MIB,
    Code,
    Server,
    Settings,
    Stream,
    add,
    burst,
    draw,
    over_one_flat_row,
    pb,
    run,
    until,
)

VOCAB = 1 << 18
MOST_ROWS = 2**31 // VOCAB
COSTLY_CLIENTS = 8
NEIGHBOURS = {
    "one row": ["--batch=1", "--rate=1000"],
    "64 rows": ["--batch=64", "--rate=50"],
}


def costly_steps():
    """Each is as large as the default limits allow, or as a short step can be."""
    ties = pb.State(settings=Settings(top_k=200000, top_p=0.9, logprobs=0))
    history = pb.State(settings=Settings(no_repeat_ngram=2), prompt=[1] * 1000000)
    large = over_one_flat_row(VOCAB, MOST_ROWS, states=[ties])
    large.logits *= 128
    return {
        "Nobody": None,
        "2^31 tied logits": over_one_flat_row(VOCAB, MOST_ROWS, states=[ties]),
        "The same in requests of 64 MiB": large,
        "Short steps that far outrun their estimate": over_one_flat_row(VOCAB, 280, states=[ties]),
        "65,536 rows that search 10^6 tokens": over_one_flat_row(2, 65536, states=[history]),
    }


@contextlib.contextmanager
def serving(*flags):
    server = Server("--drain-timeout=0", *flags)
    try:
        yield server
    finally:
        server.stop()


def latency(server, flags):
    """The middle of three runs, since any other program on the host can spoil a p99."""
    common = ["--vocab-size=128256", "--top-p=0.9", "--duration=1.5", "--warm-up=0.2", "--json"]
    runs = []
    for _ in range(3):
        result = run("bin/tombola", "load", f"--server={server.address}", *common, *flags)
        assert result.returncode == 0, result.stderr
        runs.append(json.loads(result.stdout)["latency_us"])
    times = sorted(runs, key=lambda times: times["p99"])[1]
    return f"{times['p50'] / 1000:.2f} | {times['p99'] / 1000:.2f}"


def await_bytes(server, least):
    until(lambda: server.metrics()["request_bytes_total"] >= least)


def costly():
    columns = "".join(f" {name}: p50 | p99 |" for name in NEIGHBOURS)
    print(f"| Beside |{columns}\n|---|--:|--:|--:|--:|")
    for name, step in costly_steps().items():
        with serving() as server:
            streams = [Stream(server.stub) for _ in range(COSTLY_CLIENTS if step else 0)]
            repeats = 3 if step and step.row_count >= MOST_ROWS else 200
            for stream in streams * repeats:
                stream.requests.put(step)
            await_bytes(server, COSTLY_CLIENTS * step.ByteSize() if step else 0)
            time.sleep(1)  # while this process is still packing the next requests
            cells = [latency(server, flags) for flags in NEIGHBOURS.values()]
            assert not step or server.metrics()["long_steps"], "the costly clients ended too soon"
            for stream in streams:
                stream.close()
        print(f"| {name} | {' | '.join(cells)} |")


def bursts():
    print("| `--max-memory` | Calls | Failed | Seconds | Peak resident (MiB) | Times the limit |")
    print("|---|---|--:|--:|--:|--:|")
    for memory, method in itertools.product((256, 512, 4096), ("Sample", "Decode")):
        with serving(f"--max-memory={memory}MiB") as server:
            neighbour = Stream(server.stub)
            neighbour.step(draw(changes=[add(1)]))
            start = time.monotonic()
            codes = burst(server, method, 3000, 512000)
            seconds, peak = time.monotonic() - start, server.peak_bytes() / MIB
            assert neighbour.step(draw(1)).tokens == [1]
            neighbour.close()
        failed = sum(code != Code.OK for code in codes)
        print(
            f"| {memory} MiB | `{method}` | {failed} | {seconds:.1f} | {peak:.0f} "
            f"| {peak / memory:.2f} |"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["costly", "burst"]:
        {"costly": costly, "burst": bursts}[part]()
