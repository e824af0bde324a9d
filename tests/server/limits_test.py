"""Each limit at ten times its value: refused by name, under a cap on memory and time."""

import unittest

import health_pb2
import health_pb2_grpc

from harness import (
    ALLOW_ENDLESS,
    MIB,
    SMALL,
    Case,
    Code,
    Settings,
    add,
    draw,
    endless_step,
    over_one_flat_row,
    pb,
    run,
    until,
)

MEMORY = 64 * MIB


def fork(sequence):
    state = pb.State(sample_index=sequence)
    return pb.Change(kind=pb.CHANGE_KIND_FORK, sequence=sequence, source=0, state=state)


class Limits(Case):
    def capped(self, *flags):
        """Every call has a deadline, and the server's peak may grow by twice its --max-memory."""
        server = self.serve(f"--max-memory={MEMORY}", "--threads=2", *flags)
        shadow = 5 if "libtsan" in server.proc("maps") else 1
        cap = server.peak_bytes() + 2 * MEMORY * shadow
        self.addCleanup(lambda: self.assertLess(server.peak_bytes(), cap))
        return server

    def assert_names(self, flag, failures, status=pb.STATUS_LIMIT_EXCEEDED):
        self.assertEqual({failure.status for failure in failures}, {status})
        self.assertIn(flag, failures[0].message)

    def test_message(self):
        server = self.capped("--max-message=1MiB")
        stream = self.stream(server)
        self.assertEqual(len(stream.step(over_one_flat_row(500000, 1)).tokens), 1)
        large = pb.DecodeRequest(logits=bytes(10 * MIB))
        self.assert_fails(Code.RESOURCE_EXHAUSTED, f"--max-message of {MIB}", stream.step, large)
        self.assert_serves(server)

    def test_a_message_that_overfills_the_requests_share_of_memory(self):
        server = self.capped()
        large = pb.DecodeRequest(logits=bytes(10 * MEMORY // 8))
        self.assert_fails(Code.RESOURCE_EXHAUSTED, "", self.stream(server).step, large)
        self.assertIn("--max-message", server.log())
        # gRPC goes on refusing calls until it has seen that the memory is free again.
        until(lambda: server.stub.Sample.future(SMALL).code() == Code.OK)

    def test_a_call_that_grpc_cancels_for_want_of_memory_is_counted_and_logged(self):
        server = self.serve(f"--max-memory={MEMORY}")
        large = pb.DecodeRequest(logits=bytes(3 * MEMORY))
        self.assert_fails(Code.RESOURCE_EXHAUSTED, "RST_STREAM", self.stream(server).step, large)
        until(lambda: "resident memory is past --max-memory" in server.log())
        self.assertGreater(server.metrics()["memory_overruns_total"], 0)

    def test_the_default_streams_fit_the_memory(self):
        for memory, streams in ((64, 1024), (256, 4096), (4096, 4096)):
            server = self.serve(f"--max-memory={memory}MiB")
            self.assertEqual(server.metrics()["streams_limit"], streams)

    def test_one_connection_holds_every_stream_and_one_more_is_refused(self):
        server = self.serve(f"--max-memory={MEMORY}")
        for _ in range(1024):
            self.stream(server)
        server.await_metric("streams", 1024)
        self.assert_fails(Code.RESOURCE_EXHAUSTED, "--max-streams", next, self.stream(server).call)
        server.await_metric('calls_total{code="RESOURCE_EXHAUSTED"}', 1)
        self.assertIn("--max-streams", server.log())

    def test_the_default_limit_on_logits_and_its_refusal_in_log_and_metrics(self):
        server = self.serve()
        failure = self.stream(server).step(over_one_flat_row(1 << 18, 8193)).failure
        self.assert_names(f"--max-step-logits of {2**31}", [failure])
        self.assertIn(failure.message, server.log())
        self.assertEqual(server.metrics()['errors_total{scope="step",status="limit_exceeded"}'], 1)

    def test_streams(self):
        server = self.capped("--max-streams=10")
        streams = [self.stream(server) for _ in range(10)]
        server.await_metric("streams", 10)
        for _ in range(90):
            self.assert_fails(
                Code.RESOURCE_EXHAUSTED, "--max-streams", next, self.stream(server).call
            )
        health = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest())
        self.assertEqual(health.status, health.SERVING)
        streams[0].requests.put(None)
        self.assertEqual(list(streams[0].call), [])
        self.assert_serves(server)

    def test_steps_at_once(self):
        server = self.serve("--threads=2", "--drain-timeout=0", ALLOW_ENDLESS)
        for stream in [self.stream(server) for _ in range(20)]:
            stream.requests.put(endless_step())
        server.await_metric("waiting_steps", 19)

    def test_logits_of_a_step(self):
        stream = self.stream(self.capped("--max-step-logits=10000"))
        self.assertEqual(len(stream.step(over_one_flat_row(1000, 10)).tokens), 10)
        self.assert_names("--max-step-logits", [stream.step(over_one_flat_row(1000, 100)).failure])

    def test_sequences(self):
        stream = self.stream(self.capped("--max-sequences=100"))
        changes = [add(0)] + [fork(i) if i % 2 else add(i) for i in range(1, 1000)]
        failures = stream.step(draw(changes=changes)).change_failures
        self.assertEqual([failure.index for failure in failures], list(range(100, 1000)))
        self.assert_names("--max-sequences", failures)
        swap = [pb.Change(kind=pb.CHANGE_KIND_DROP, sequence=0), add(1000)]
        self.assertEqual(stream.step(draw(1000, changes=swap)).tokens, [1])

    def test_history(self):
        server = self.capped("--max-history=100")
        stream, long = self.stream(server), [0] * 1000
        append = pb.Change(kind=pb.CHANGE_KIND_APPEND, sequence=1, state=pb.State(output=long))
        reply = stream.step(draw(1, changes=[add(1, prompt=[0] * 99), add(2, prompt=long), append]))
        self.assertEqual((reply.tokens, len(reply.change_failures)), ([1], 2))
        self.assert_names("--max-history", reply.change_failures)
        self.assert_names("--max-history", stream.step(draw(1)).row_failures)
        stateless = server.stub.Sample(pb.SampleRequest(logits=[1], prompt=long))
        self.assert_names("--max-history", [stateless.rows[0].failure])
        self.assertEqual(server.log().count("--max-history"), 3)

    def test_beam_width(self):
        stream = self.stream(self.capped("--max-beam-width=8"))
        changes = [add(width, Settings(beam_width=width)) for width in (8, 80)]
        failures = stream.step(draw(changes=changes)).change_failures
        self.assertEqual([failure.index for failure in failures], [1])
        self.assert_names("--max-beam-width", failures)

    def test_a_streams_memory(self):
        server = self.capped("--max-stream-memory=8MiB")
        stream = self.stream(server)
        changes = [add(0, prompt=[0] * (MIB // 4 - 9))] + [fork(i) for i in range(1, 80)]
        failures = stream.step(draw(changes=changes)).change_failures
        self.assertEqual(len(failures), 73)
        self.assert_names("--max-stream-memory", failures)
        self.assertEqual(self.stream(server).step(draw(0, changes=changes[:1])).tokens, [1])
        drops = [pb.Change(kind=pb.CHANGE_KIND_DROP, sequence=i) for i in (1, 2)]
        self.assertEqual(stream.step(draw(9, changes=[*drops, fork(9)])).tokens, [1])

    def test_all_memory_in_sequences(self):
        server = self.capped("--max-stream-memory=1GiB")
        stream = self.stream(server)
        changes = [add(0, prompt=[0] * (MIB // 4 - 9))] + [fork(i) for i in range(1, 640)]
        failures = stream.step(draw(changes=changes)).change_failures
        self.assert_names("--max-memory", failures, pb.STATUS_OUT_OF_MEMORY)
        self.assertLess(server.metrics()["memory_bytes"], MEMORY)
        self.assertEqual(stream.step(draw(0)).tokens, [1])
        self.assert_serves(server)
        stream.close()
        server.await_metric("sequences", 0)
        self.assert_serves(server)

    def test_all_memory_in_one_steps_work_and_what_it_took_comes_back(self):
        server = self.capped()
        stream = self.stream(server)
        before = server.metrics()["memory_bytes"]
        scores = over_one_flat_row(1 << 18, 200, kinds=[pb.ROW_KIND_SCORE_ALL] * 200)
        self.assert_fails(Code.RESOURCE_EXHAUSTED, "--max-memory", stream.step, scores)
        until(lambda: server.metrics()["memory_bytes"] < before + MEMORY / 8)
        self.assert_serves(server)

    def test_a_limit_that_makes_no_sense_is_refused(self):
        for flag, cause in [
            ("--max-streams=0", "takes 1 to"),
            ("--max-history=16777217", "takes 1 to 16777216"),
            ("--max-memory=64", "takes 64MiB to 1024TiB"),
            ("--max-memory=1GB", "in bytes, KiB, MiB, GiB or TiB"),
            ("--max-memory=17179869185GiB", "in bytes, KiB, MiB, GiB or TiB"),
            ("--max-message=9M", "over an eighth of --max-memory"),
            ("--drain-timeout=nan", "seconds"),
        ]:
            result = run("server/tombolad", "--listen=127.0.0.1:0", "--max-memory=64MiB", flag)
            self.assert_exits(2, cause, result)


if __name__ == "__main__":
    unittest.main()
