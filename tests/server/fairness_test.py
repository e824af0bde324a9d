"""Costly steps and large requests wait for each other, and can be cancelled at any moment."""

import contextlib
import json
import os
import pathlib
import re
import signal
import threading
import unittest
from concurrent import futures

from harness import (
    ALLOW_ENDLESS,
    GREEDY,
    MIB,
    PATIENCE,
    Case,
    Code,
    Settings,
    add,
    burst,
    draw,
    endless_step,
    over_one_flat_row,
    pb,
    run,
    until,
)


def threads_of(server):
    return int(re.search(r"Threads:\s*(\d+)", server.proc("status"))[1])


def middling_step(rows=64):
    """An ordinary batch by default. From 1,200 rows on it is a long step."""
    return over_one_flat_row(1 << 16, rows, seeds=range(rows))


def endless_changes():
    """Each copies a history of millions of tokens, which is not there to be seen beforehand."""
    fork = pb.Change(kind=pb.CHANGE_KIND_FORK, sequence=2, source=1, state={"sample_index": 1})
    drop = pb.Change(kind=pb.CHANGE_KIND_DROP, sequence=2)
    first = add(1, Settings(repetition_penalty=2), prompt=[1] * 4000000)
    return pb.DecodeRequest(changes=[first, *[fork, drop] * 32000])


def endless_plan():
    """Each row searches a history of a million tokens, and reads one logit."""
    state = pb.State(settings=Settings(no_repeat_ngram=2), prompt=[1] * 1000000)
    return over_one_flat_row(2, 65536, states=[state])


class LongSteps(Case):
    def test_other_steps_pass_any_number_of_endless_ones_which_hold_no_threads(self):
        server = self.serve("--threads=2", "--drain-timeout=0", ALLOW_ENDLESS)
        stream, step = self.stream(server), endless_step()
        expected = stream.step(middling_step()).tokens
        for _ in range(100):
            self.stream(server).requests.put(step)
        server.await_metric("waiting_steps", 99)
        stream.step(draw(changes=[add(1)]))
        for position in range(10):
            self.assertEqual(stream.step(draw(1)).positions, [position])
            self.assertEqual(stream.step(middling_step()).tokens, expected)
        self.assertEqual(server.metrics()["steps_total"], 22)
        server.await_metric("long_steps", 1)
        self.assertLess(threads_of(server), 100)
        self.assertEqual(server.metrics()["streams"], 101)

    def test_long_steps_give_the_tokens_of_short_ones_over_either_method(self):
        server = self.serve("--threads=3")
        steps = [middling_step(rows) for rows in (2048, 2048, 1500, 64)]
        streams = [self.stream(server) for _ in steps]
        for stream, step in zip(streams, steps, strict=True):
            stream.requests.put(step)
        longest, *others = (next(stream.call).tokens for stream in streams)
        self.assertEqual(others, [longest[: step.row_count] for step in steps[1:]])
        many = pb.SampleRequest(logits=[1, 3, 2] * 20000, vocab_size=3, settings=GREEDY)
        self.assertEqual([row.token for row in server.stub.Sample(many).rows], [1] * 20000)

    def test_long_steps_start_in_order_at_low_priority(self):
        server = self.serve("--threads=1", ALLOW_ENDLESS)
        streams = []
        for waiting, step in enumerate([endless_step(), middling_step(2048), endless_step()]):
            streams.append(self.stream_within(server, step))
            server.await_metric("waiting_steps", waiting)
        tasks = pathlib.Path(f"/proc/{server.process.pid}/task").iterdir()
        niceness = [int((task / "stat").read_text().rsplit(")")[-1].split()[16]) for task in tasks]
        self.assertEqual(niceness.count(min(os.nice(0) + 10, 19)), 1)
        streams[0].close()
        self.assertEqual(len(next(streams[1].call).tokens), 2048)

    def test_a_step_that_outruns_its_estimate_does_not_keep_the_only_worker(self):
        server = self.serve("--threads=1")
        unseen = endless_changes()
        del unseen.changes[4001:]
        self.stream_within(server, unseen)
        self.assert_serves(server)
        self.assertEqual(server.metrics()["steps_total"], 1)

    def assert_stops(self, server):
        """None of them has run to its end."""
        for name in ("streams", "long_steps", "waiting_steps", "sequences"):
            server.await_metric(name, 0)
        self.assertEqual(server.metrics()["steps_total"], 0)
        self.assert_serves(server)

    def test_a_cancelled_step_stops_whatever_makes_it_long_and_whether_or_not_it_runs(self):
        server = self.serve("--threads=1", ALLOW_ENDLESS)
        steps = [endless_step(), endless_changes(), endless_plan()] * 2
        streams = [self.stream_within(server, step) for step in steps]
        server.await_metric("waiting_steps", len(steps) - 1)
        for stream in streams:
            stream.close()
        self.assert_stops(server)

    def test_a_step_stops_at_its_deadline(self):
        server = self.serve("--threads=2", ALLOW_ENDLESS)
        step, timeout = endless_step(), 0.1
        # On a slow machine, a deadline can pass before the step has started.
        while not server.metrics()["stopped_steps_total"]:
            call = server.stub.Decode(iter([step]), timeout=timeout)
            self.assertIn(call.code(), (Code.DEADLINE_EXCEEDED, Code.CANCELLED))
            server.await_metric("streams", 0)
            timeout *= 2
        self.assert_stops(server)

    def test_steps_that_are_malformed_or_stopped_are_in_the_log(self):
        server = self.serve("--log-level=info", ALLOW_ENDLESS)
        self.stream(server).step(pb.DecodeRequest(vocab_size=2, logits=b"odd"))
        self.assertRegex(server.log(), 'refused a step.*status="invalid_argument"\n')
        self.stream(server).step(draw(5))
        self.assertRegex(server.log(), 'refused a step.*status="unknown_sequence"\n')
        self.stream_within(server, endless_step()).close()
        until(lambda: "stopped a step" in server.log() and "a call ended" in server.log())

    def test_the_server_keeps_a_deadline_that_its_client_does_not(self):
        server = self.serve()
        client, milliseconds = None, 300
        # On a slow machine, the deadline can pass before the stream is seen to be open.
        while not (client and server.metrics()["streams"]):
            self.assertLess(milliseconds, 1000 * PATIENCE, "no stream ever opened")
            with contextlib.suppress(AssertionError):
                client = self.bare_client(server, {"grpc-timeout": f"{milliseconds}m"})
            milliseconds *= 2
        server.await_metric("streams", 0)

    def test_a_cancelled_step_does_not_hold_up_the_drain(self):
        server = self.serve("--threads=1", "--drain-timeout=3600", ALLOW_ENDLESS)
        self.stream_within(server, endless_step()).close()
        server.process.terminate()
        self.assertEqual(server.process.wait(PATIENCE), 0)
        self.assertEqual(server.log(), "")


def announcement(size):
    return pb.DecodeRequest(next_request_bytes=size)


class Admission(Case):
    """Streams' reservations have a little under 16 MiB, and a message 8."""

    def tight(self):
        return self.serve("--max-memory=64MiB", "--threads=2")

    def test_workers_of_the_sdk_with_twice_the_memory_in_flight_all_get_through(self):
        server = self.tight()
        flags = "--concurrency=32 --batch=16 --vocab-size=131072 --duration=1 --warm-up=0 --json"
        result = run("bin/tombola", "load", f"--server={server.address}", *flags.split())
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(json.loads(result.stdout)["errors"], 0)
        self.assertEqual(server.metrics()['calls_total{code="RESOURCE_EXHAUSTED"}'], 0)

    def test_a_stream_that_announces_nothing_is_expected_to_repeat_its_last_size(self):
        server = self.tight()
        step = over_one_flat_row(3 * MIB, 1, seeds=[1])
        streams = [self.stream(server) for _ in range(3)]
        tokens = [stream.step(step).tokens for stream in streams]
        until(lambda: server.metrics()["waiting_streams"] or self.go_round(streams, step, tokens))
        self.go_round(streams, step, tokens)

    def go_round(self, streams, step, tokens):
        with futures.ThreadPoolExecutor(len(streams)) as pool:
            self.assertEqual(list(pool.map(lambda each: each.step(step).tokens, streams)), tokens)

    def test_a_burst_of_large_sample_calls_costs_nobody_a_call(self):
        server = self.tight()
        stream = self.stream(server)
        stream.step(draw(changes=[add(1)]))
        large = pb.SampleRequest(logits_bytes=bytes(3 * MIB), vocab_size=3 * MIB // 4)
        server.process.send_signal(signal.SIGSTOP)  # so that they arrive together
        try:
            calls = [server.stub.Sample.future(large, timeout=PATIENCE) for _ in range(64)]
        finally:
            server.process.send_signal(signal.SIGCONT)
        self.assertEqual({call.code() for call in calls}, {Code.OK})
        self.assertEqual(stream.step(draw(1)).tokens, [1])

    def test_a_burst_of_3000_large_calls_waits_in_its_client(self):
        for memory, method in ((256, "Sample"), (256, "Decode"), (512, "Sample"), (4096, "Sample")):
            with self.subTest(memory=memory, method=method):
                server = self.serve(f"--max-memory={memory}MiB")
                shadow = 5 if "libtsan" in server.proc("maps") else 1
                cap = server.peak_bytes() + shadow * memory * MIB * 3 // 2
                neighbour = self.stream(server)
                neighbour.step(draw(changes=[add(1)]))
                self.assertEqual(set(burst(server, method, 3000, 512000)), {Code.OK})
                self.assertEqual(neighbour.step(draw(1)).tokens, [1])
                self.assertLess(server.peak_bytes(), cap)

    def test_a_large_batch_does_not_wait_for_the_memory_of_long_steps(self):
        server = self.serve("--max-memory=512MiB", "--threads=2", ALLOW_ENDLESS)
        large = endless_step()
        large.logits *= 64
        for waiting in range(3):
            self.stream_within(server, large)
            server.await_metric("waiting_steps", waiting)
        stream, batch = self.stream(server), over_one_flat_row(3 * MIB, 1)
        stream.requests.put(announcement(batch.ByteSize()))
        self.assertEqual(len(stream.step(batch).tokens), 1)
        self.assertEqual(server.metrics()["steps_total"], 1)

    def test_sample_calls_that_send_nothing_lose_their_reservation_and_can_cancel(self):
        server = self.tight()
        sample = server.channel.stream_unary("/tombola.v1.TombolaService/Sample")
        silence = threading.Event()
        self.addCleanup(silence.set)
        calls = [sample.future(iter(silence.wait, True), timeout=PATIENCE) for _ in range(5)]
        server.await_metric("streams", len(calls))
        self.assert_serves(server)
        self.assertFalse(any(call.done() for call in calls))
        for call in calls:
            call.cancel()
        server.await_metric("streams", 0)

    def crowd(self, server, count):
        """Streams that announce a request and do not send it."""
        streams = [self.stream(server) for _ in range(count)]
        for stream in streams:
            stream.requests.put(announcement(7 * MIB))
        server.await_metric("request_bytes_total", count * announcement(7 * MIB).ByteSize())
        return streams

    def test_small_steps_go_on_while_streams_wait_and_those_can_cancel(self):
        server = self.tight()
        streams = self.crowd(server, 200)
        until(lambda: server.metrics()["waiting_streams"] > 0)
        self.assertEqual(self.stream(server).step(draw(1, changes=[add(1)])).tokens, [1])
        self.assert_serves(server)
        self.assertGreater(server.metrics()["waiting_streams"], 0)
        for closing, left in ((streams[100:], 101), (streams[:100], 1)):
            for stream in closing:
                stream.close()
            server.await_metric("streams", left)
        self.assertEqual(server.metrics()["waiting_streams"], 0)

    def test_a_reservation_that_is_not_used_passes_to_the_next(self):
        server = self.tight()
        self.crowd(server, 2)
        stream = self.stream(server)
        stream.requests.put(announcement(7 * MIB))
        self.assertEqual(len(stream.step(over_one_flat_row(3 * MIB, 1)).tokens), 1)

    def test_an_announcement_has_no_response_and_nothing_else_in_it(self):
        stream = self.stream(self.tight())
        stream.requests.put(announcement(2**21))
        self.assertEqual(stream.step(draw(1, changes=[add(1)])).tokens, [1])
        mixed = draw(1)
        mixed.next_request_bytes = 1
        self.assert_fails(Code.INVALID_ARGUMENT, "a request of its own", stream.step, mixed)

    def test_an_announcement_past_the_limit_is_refused_before_its_request_is_sent(self):
        server = self.tight()
        for size in (8 * 2**20 + 1, 2**64 - 1):
            refused = self.stream(server).step
            self.assert_fails(Code.RESOURCE_EXHAUSTED, "--max-message", refused, announcement(size))


if __name__ == "__main__":
    unittest.main()
