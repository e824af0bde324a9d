"""`tombola load`, against a real tombolad, and against go-betweens that spoil its replies."""

import itertools
import json
import os
import signal
import time
import unittest
from concurrent import futures
from xml.etree import ElementTree

import grpc
from tombola.v1 import service_pb2 as pb
from tombola.v1 import service_pb2_grpc as rpc

from harness import Case, run
from loader import RunningLoad, figures_of, load

WORKLOADS = [
    ["--workload=plain", "--top-p=0.9", "--repetition-penalty=1.2", "--dtype=f16"],
    ["--workload=speculative", "--dtype=f32"],
    ["--workload=speculative", "--rule=block"],
    ["--workload=beam"],
]


class Meddler(rpc.TombolaServiceServicer):
    """Passes steps on to a server, and hands `meddle` the reply of the first stream's step 5."""

    def __init__(self, server, meddle):
        self.server, self.meddle, self.steps = server, meddle, 0

    def Decode(self, requests, context):
        version = "tombola-draw-version"
        context.send_initial_metadata([(version, dict(context.invocation_metadata())[version])])
        for reply in self.server.stub.Decode(requests):
            self.steps += 1
            if self.steps == 5:
                self.meddle(reply)
            yield reply


class Hoarder(Meddler):
    """Passes no step on until it has `count` of them."""

    def __init__(self, server, count):
        super().__init__(server, lambda _: None)
        self.count = count

    def Decode(self, requests, context):
        def hoarded():
            yield from list(itertools.islice(requests, self.count))
            yield from requests

        return super().Decode(hoarded(), context)


def change_a_token(reply):
    reply.tokens[-1] = (reply.tokens[-1] + 1) % 500


def fail_a_row(reply):
    reply.statuses[0], reply.tokens[0] = pb.STATUS_BAD_LOGITS, -1
    reply.row_failures.add(status=pb.STATUS_BAD_LOGITS, message='a "quoted"\x1b cause')


def slower_than(figures, microseconds):
    return sum(bar["count"] for bar in figures["histogram"] if bar["up_to_us"] > microseconds)


class LoadTest(Case):
    def meddled(self, meddle):
        return self.through(Meddler(self.serve(), meddle))

    def through(self, servicer):
        go_between = grpc.server(futures.ThreadPoolExecutor(4))
        rpc.add_TombolaServiceServicer_to_server(servicer, go_between)
        port = go_between.add_insecure_port("127.0.0.1:0")
        go_between.start()
        self.addCleanup(lambda: go_between.stop(0).wait())
        return f"127.0.0.1:{port}"

    def run_past_the_meddling(self, meddle, *flags):
        running = RunningLoad(self, self.meddled(meddle), *flags)
        running.await_steps(10)
        return running.interrupt(), running.process.stderr.read()

    def test_each_workload_is_right_over_each_transport_and_the_server_counts_alike(self):
        for transport in ("inline", "shm"):
            server, steps = self.serve(), 0
            for flags in WORKLOADS:
                common = ["--check", "--json", "--batch=3", "--concurrency=2"]
                result = load(server.address, f"--transport={transport}", *common, *flags)
                self.assertEqual(result.returncode, 0, result.stderr)
                figures = figures_of(result)
                self.assertEqual(figures["errors"], 0)
                self.assertEqual(slower_than(figures, 0), figures["steps"])
                self.assertLessEqual(figures["latency_us"]["p50"], figures["latency_us"]["p99"])
                self.assertAlmostEqual(
                    figures["tokens_per_s"] * figures["seconds"], figures["tokens"], 1
                )
                if flags is WORKLOADS[0]:
                    self.assertEqual(figures["tokens"], 3 * figures["steps"])
                    self.assertEqual(figures["tokens"], server.metrics()["tokens_total"])
                steps += figures["steps"]
            self.assertEqual(server.metrics()["batch_rows_count"], steps)

    def test_sequences_come_and_go_and_acceptance_follows_the_drafter(self):
        server = self.serve()
        for agreement, lowest, highest in ((100, 1, 1), (0, 0, 0.3)):
            flags = ["--workload=speculative", f"--agreement={agreement}", "--seed=1", "--batch=8"]
            running = RunningLoad(self, server.address, *flags)
            running.await_steps(100)
            figures = running.interrupt()
            self.assertTrue(lowest <= figures["acceptance"] <= highest, figures)
            self.assertGreater(figures["sequences"], 8)
            self.assertGreater(figures["first_token_us"]["p50"], 0)

    def test_steps_in_flight_are_right_in_each_workload_and_loop(self):
        server, steps = self.serve(), 0
        for flags in [*WORKLOADS, ["--transport=shm"], ["--rate=300"]]:
            result = load(server.address, "--in-flight=8", "--check", "--json", "--batch=2", *flags)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual(figures_of(result)["in_flight"], 8)
            steps += figures_of(result)["steps"]
        self.assertEqual(server.metrics()["batch_rows_count"], steps)

    def test_a_stream_sends_all_its_steps_in_flight_before_any_answer(self):
        for flags in ([], ["--rate=1000"]):
            address = self.through(Hoarder(self.serve(), 8))
            running = RunningLoad(self, address, "--in-flight=8", "--check", *flags)
            running.await_steps(20)
            self.assertEqual(running.interrupt()["errors"], 0)

    def test_the_rows_of_a_file_are_sent(self):
        server = self.serve()
        result = load(
            server.address, "--check", "--json", "--batch=2", logits="tests/data/gpt2.npy"
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(figures_of(result)["vocab_size"], 50257)
        self.assertGreater(server.metrics()["request_bytes_total"], 2 * 2 * 50257)

    def test_a_trie_is_lent_for_the_run_under_no_name(self):
        server = self.serve()
        flags = ["--trie=tests/trie/version1.trie", "--vocab-size=128256", "--check"]
        for workload in WORKLOADS:
            result = load(server.address, *flags, *workload)
            self.assertEqual(result.returncode, 0, result.stderr)
        running = RunningLoad(self, server.address, *flags)
        running.await_steps(1)
        self.assertGreater(server.metrics()["trie_memory_bytes"], 0)
        self.assertEqual(server.metrics()["tries"], 0)
        self.assertEqual(running.interrupt()["errors"], 0)

    def test_hundreds_of_streams_are_open_at_once_and_one_too_many_is_named(self):
        server = self.serve("--max-streams=200")
        running = RunningLoad(self, server.address, "--concurrency=199", "--check", "--rate=400")
        running.await_steps(199)
        self.assertEqual(server.metrics()["streams"], 199)
        self.assert_exits(1, "--max-streams", load(server.address, "--concurrency=2"))
        self.assertEqual(running.interrupt()["errors"], 0)

    def test_check_catches_one_wrong_token_whatever_the_limit_on_errors(self):
        for flags in (WORKLOADS[0], WORKLOADS[1], [*WORKLOADS[3], "--max-tokens=9"]):
            figures, notes = self.run_past_the_meddling(
                change_a_token, "--check", "--max-errors=9", *flags
            )
            self.assertEqual(figures["errors"], 1)
            self.assertIn("embedded engine", figures["errors_by_cause"]["wrong_token"]["first"])
            self.assertIn("failed: tokens differ", notes)

    def test_errors_are_counted_by_cause_and_the_load_goes_on(self):
        figures, notes = self.run_past_the_meddling(fail_a_row, "--check", "--max-tokens=9")
        cause = {"count": 1, "first": 'a "quoted"\x1b cause'}
        self.assertEqual(figures["errors_by_cause"], {"bad_logits": cause})
        self.assertNotIn("\x1b", notes)

    def test_an_open_loop_counts_a_stall_against_every_step_that_was_due(self):
        figures, _ = self.run_past_the_meddling(lambda _: time.sleep(1), "--rate=100")
        self.assertGreaterEqual(slower_than(figures, 500_000), 49)

    def test_ctrl_c_during_a_stall_prints_what_there_is_with_the_steps_that_were_due(self):
        server = self.serve()
        running = RunningLoad(self, server.address, "--rate=100")
        running.await_steps(1)
        server.process.send_signal(signal.SIGSTOP)
        self.addCleanup(server.process.send_signal, signal.SIGCONT)
        os.waitpid(server.process.pid, os.WUNTRACED)
        time.sleep(0.7)
        figures = running.interrupt()
        self.assertGreater(figures["tokens"], 0)
        self.assertGreaterEqual(figures["unsent_steps"], 65)
        self.assertGreater(figures["latency_us"]["p99"], 500_000)

    def test_limits_set_the_exit_status(self):
        address = self.serve().address
        self.assert_exits(0, "first token", load(address, "--max-p99=60000000"))
        self.assert_exits(1, "--max-p99 is 1", load(address, "--max-p99=1"))
        self.assert_exits(1, "x nothing_left", load(address, "--ban=0:500"))
        self.assert_exits(0, "errors", load(address, "--ban=0:500", "--max-errors=999999999"))

    def test_a_sweep_has_a_line_and_a_point_for_each_level(self):
        address, path = self.serve().address, f"{os.environ['TEST_TMPDIR']}/sweep.svg"
        for flag, levels in (("concurrency", [1, 2, 4]), ("rate", [50, 100])):
            result = load(address, f"--{flag}={str(levels)[1:-1]}", "--json", "--svg", path)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual([json.loads(at)[flag] for at in result.stdout.splitlines()], levels)
            chart = ElementTree.parse(path).getroot()
            _, _, width, height = map(float, chart.get("viewBox").split())
            points = chart.findall(".//{*}circle")
            self.assertEqual(len(points), 2 * len(levels))
            for point in points:
                self.assertTrue(0 < float(point.get("cx")) < width, point.attrib)
                self.assertTrue(0 < float(point.get("cy")) < height, point.attrib)
            labels = {text.text for text in chart.findall(".//{*}g/{*}text")}
            self.assertEqual(labels, {"p50", "p99", *map(str, levels)})

    def test_wrong_usage_is_named(self):
        for cause, *flags in (
            ("not both", "--rate=1,2", "--concurrency=1,2"),
            ("whole number from 1", "--concurrency=0"),
            ("plain|speculative|beam", "--workload=greedy"),
            ("needs --workload beam", "--beam-width=2"),
            ("--rule needs --workload speculative", "--rule=block"),
            ("--length-penalty needs --workload beam", "--length-penalty=2"),
            ("--drafts needs --workload speculative", "--drafts=2"),
            ("--dtype needs synthetic logits", "--dtype=f16", "logits.npy"),
            ("--token-file needs --server", "--token-file=token"),
            ("top_p", "--workload=beam", "--top-p=0.5"),
            ("lower --batch", "--batch=30000"),
        ):
            self.assert_exits(2, cause, run("bin/tombola", "load", *flags))
        self.assert_exits(1, "missing/a.svg", run("bin/tombola", "load", "--svg=missing/a.svg"))


if __name__ == "__main__":
    unittest.main()
