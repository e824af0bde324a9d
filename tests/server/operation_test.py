"""Health, reflection, metrics, logs and shutdown, as an operator's tools see them."""

import fcntl
import http.client
import json
import math
import os
import pathlib
import re
import signal
import socket
import subprocess
import time
import unittest
from concurrent import futures

import health_pb2
import health_pb2_grpc
import reflection_pb2

from harness import (
    ALLOW_ENDLESS,
    PATIENCE,
    SMALL,
    Case,
    Code,
    add,
    draw,
    endless_step,
    needs,
    over_one_flat_row,
    pb,
    run,
    until,
)

Health = health_pb2.HealthCheckResponse


def health_of(server, method="Check", service=""):
    stub = health_pb2_grpc.HealthStub(server.channel)
    return getattr(stub, method)(health_pb2.HealthCheckRequest(service=service), timeout=PATIENCE)


def grpcurl(server, *words, data=None):
    return run("grpcurl", "-plaintext", *(["-d", data] if data else []), server.address, *words)


class StandardServices(Case):
    @needs("grpcurl")
    def test_grpcurl_lists_describes_and_calls_with_no_schema(self):
        server = self.serve()
        self.assertEqual(
            grpcurl(server, "list").stdout.split(),
            [
                "grpc.health.v1.Health",
                "grpc.reflection.v1.ServerReflection",
                "tombola.v1.TombolaService",
            ],
        )
        self.assert_exits(0, "rpc Decode", grpcurl(server, "describe"))
        self.assert_exits(0, "top_p", grpcurl(server, "describe", "tombola.v1.Settings"))
        self.assert_exits(1, "not found", grpcurl(server, "describe", "tombola.v1.Sett"))
        self.assert_exits(0, "SERVING", grpcurl(server, "grpc.health.v1.Health/Check"))
        request = '{"logits": [1, 3, 2], "settings": {"temperature": 0}}'
        drawn = grpcurl(server, "tombola.v1.TombolaService/Sample", data=request)
        self.assertEqual(json.loads(drawn.stdout)["rows"][0]["token"], 1)

    def test_both_versions_of_reflection_give_the_same_answers(self):
        server = self.serve()
        ask = reflection_pb2.ServerReflectionRequest
        requests = [
            ask(file_containing_symbol="tombola.v1.TombolaService.Decode"),
            ask(file_by_filename="tombola/v1/settings.proto"),
            ask(file_by_filename="/etc/hostname"),
        ]
        current, older = (
            list(
                server.channel.stream_stream(
                    f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
                    ask.SerializeToString,
                    reflection_pb2.ServerReflectionResponse.FromString,
                )(iter(requests))
            )
            for version in ("v1", "v1alpha")
        )
        self.assertEqual(current, older)
        service, settings = (
            one.file_descriptor_response.file_descriptor_proto for one in older[:2]
        )
        self.assertIn(b"tombola/v1/service.proto", service[0][:32])
        self.assertIn(settings[0], service)
        self.assertEqual(older[2].error_response.error_code, Code.NOT_FOUND.value[0])

    def test_health_knows_the_server_and_its_service_only(self):
        server = self.serve()
        for name in ("", "tombola.v1.TombolaService"):
            self.assertEqual(health_of(server, service=name).status, Health.SERVING)
        self.assert_fails(Code.NOT_FOUND, "", health_of, server, service="other")
        watch = health_of(server, "Watch", "other")
        self.assertEqual(next(watch).status, Health.SERVICE_UNKNOWN)
        watch.cancel()
        server.await_metric('calls_total{code="CANCELLED"}', 1)


class Metrics(Case):
    def test_they_count_what_was_done(self):
        server = self.serve()
        stream = self.stream(server)
        stream.step(draw(1, 2, 3, changes=[add(1), add(2), add(2)]))
        stream.step(draw(1))
        stream.step(pb.DecodeRequest(vocab_size=2, row_count=2**31))
        expected = {
            "steps_total": 2,
            "tokens_total": 3,
            "sequences": 2,
            "streams": 1,
            "serving": 1,
            'errors_total{scope="change",status="invalid_argument"}': 1,
            'errors_total{scope="row",status="unknown_sequence"}': 1,
            'errors_total{scope="step",status="limit_exceeded"}': 1,
            'batch_rows_bucket{le="1"}': 1,
            'batch_rows_bucket{le="2"}': 1,
            'batch_rows_bucket{le="4"}': 2,
            "batch_rows_sum": 4,
            'step_duration_seconds_bucket{le="+Inf"}': 3,
        }
        metrics = server.metrics()
        self.assertEqual({name: metrics[name] for name in expected}, expected)
        stream.close()
        server.await_metric("streams", 0)
        self.assertEqual(server.metrics()["sequences"], 0)
        self.assertLess(server.metrics()["memory_bytes"], metrics["memory_bytes"])
        self.assertEqual(server.get("/")[0], 404)

    def test_acceptance_is_counted(self):
        server = self.serve()
        round_ = draw(1, changes=[add(1)])
        round_.logits *= 4
        round_.kinds.append(pb.ROW_KIND_VERIFY)
        round_.drafts.add(tokens=[1, 1, 2])
        self.stream(server).step(round_)
        names = ["rounds_total", "draft_tokens_total", "accepted_tokens_total", "tokens_total"]
        self.assertEqual([server.metrics()[name] for name in names], [1, 3, 2, 3])

    @needs("promtool")
    def test_promtool_finds_nothing_wrong(self):
        server = self.serve()
        self.stream(server).step(draw(1, 2, changes=[add(1)]))
        page = server.get("/metrics")[1]

        def check(text):
            command = ["promtool", "check", "metrics"]
            return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

        result = check(page)
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))
        self.assertNotEqual(check(page.replace("steps_total", "steps")).returncode, 0)

    def test_each_metric_and_option_is_documented(self):
        manual = pathlib.Path("docs/server.md").read_text()
        names = re.findall(r"# TYPE (\S+)", self.serve().get("/metrics")[1])
        names += re.findall(r"^  (--\S+)", run("server/tombolad", "--help").stdout, re.MULTILINE)
        self.assertGreater(len(names), 30)
        self.assertEqual([name for name in names if f"`{name}" not in manual], [])


class Logs(Case):
    def test_json_lines_hold_any_text_and_no_users_token(self):
        server = self.serve("--log-format=json", "--log-level=debug")
        self.assert_fails(Code.UNIMPLEMENTED, "", server.channel.unary_unary('/a"b\\/é'), b"")
        bad = pb.SampleRequest(logits=[0] * 77777 + [math.nan], prompt=[77776])
        self.assertIn("77777", server.stub.Sample(bad).rows[0].failure.message)
        until(lambda: server.log().count("a call ended") == 2)
        events = [json.loads(line) for line in server.log().splitlines()]
        self.assertEqual(
            [event["level"] for event in events], ["info", "warning", "debug", "info", "debug"]
        )
        self.assertIn('/a"b\\/é', events[1]["cause"])
        self.assertNotIn("7777", re.sub(r'"peer":"[^"]*"', "", server.log()))

    def test_a_failure_to_start_is_json_too(self):
        result = run("server/tombolad", "--log-format=json", "--listen=nowhere")
        self.assertIn("nowhere", json.loads(result.stderr)["cause"])

    def test_a_log_that_nobody_reads_stops_no_call(self):
        server = self.serve(log=subprocess.PIPE)
        fcntl.fcntl(server.process.stderr, fcntl.F_SETPIPE_SZ, 4096)
        missing = server.channel.unary_unary("/no/Method")
        for _ in range(80):
            self.assert_fails(Code.UNIMPLEMENTED, "", missing, b"", timeout=PATIENCE)
        os.read(server.process.stderr.fileno(), 4096)
        self.assert_fails(Code.UNIMPLEMENTED, "", missing, b"")
        self.assertIn("lines_dropped=", server.process.stderr.readline())


class Shutdown(Case):
    def test_health_turns_first_while_steps_go_on_until_a_second_signal(self):
        server = self.serve("--drain-delay=600")
        stream, watch = self.stream(server), health_of(server, "Watch")
        self.assertEqual(next(watch).status, Health.SERVING)
        server.process.terminate()
        self.assertEqual(next(watch).status, Health.NOT_SERVING)
        self.assertEqual(health_of(server).status, Health.NOT_SERVING)
        self.assertEqual(server.metrics()["serving"], 0)
        self.assertEqual(stream.step(draw(1, changes=[add(1)])).tokens, [1])
        self.assert_serves(server)
        server.process.terminate()
        self.assertEqual(server.process.wait(PATIENCE), 0)

    def test_a_step_under_way_is_answered_and_then_streams_end_as_unavailable(self):
        server = self.serve("--drain-timeout=600", "--threads=1")
        idle = self.stream(server)
        idle.step(draw())
        busy = self.stream_within(server, over_one_flat_row(1 << 20, 64))
        server.process.terminate()
        self.assertEqual(len(next(busy.call).tokens), 64)
        for stream in (idle, busy):
            self.assert_fails(Code.UNAVAILABLE, "shutting down", next, stream.call)
        self.assertEqual(server.process.wait(PATIENCE), 0)
        self.assertEqual(server.log(), "")

    def test_a_draining_server_refuses_new_calls_and_answers_health(self):
        server = self.serve("--drain-timeout=600", "--threads=1", ALLOW_ENDLESS)
        self.stream_within(server, endless_step())
        idle = self.stream(server)
        idle.step(draw())
        server.process.terminate()
        self.assert_fails(Code.UNAVAILABLE, "shutting down", next, idle.call)
        self.assert_fails(Code.UNAVAILABLE, "shutting down", server.stub.Sample, SMALL)
        self.assertEqual(health_of(server).status, Health.NOT_SERVING)

    def test_the_time_limit_ends_a_step_that_would_not(self):
        server = self.serve("--drain-timeout=0.1", "--threads=1", ALLOW_ENDLESS)
        stream = self.stream_within(server, endless_step())
        server.process.terminate()
        self.assert_fails(Code.UNAVAILABLE, "", next, stream.call)
        self.assertEqual(server.process.wait(PATIENCE), 0)
        self.assertIn("stopping before every call has ended", server.log())

    def test_sighup_does_not_stop_it(self):
        server = self.serve()
        server.process.send_signal(signal.SIGHUP)
        self.assert_serves(server)
        self.assertEqual(health_of(server).status, Health.SERVING)


class Waiting(Case):
    """These mostly sleep, so they run at once."""

    def ping_an_idle_stream(self, client):
        """gRPC's defaults would end the connection at the fourth ping."""
        for pause in (0, 4.1, 4.1, 4.1):
            time.sleep(pause)
            client.send(client.PING, bytes(8), stream=0)
            client.receive(client.PING)
        client.send_request(draw(1, changes=[add(1)]))
        self.assertEqual(pb.DecodeResponse.FromString(client.receive(client.DATA)[5:]).tokens, [1])

    def start_prometheus(self, server):
        folder = pathlib.Path(os.environ["TEST_TMPDIR"])
        job = {"job_name": "tombola", "static_configs": [{"targets": [server.metrics_address]}]}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (folder / "prometheus.yml").write_text(json.dumps(config))
        # Nobody is given a port that is held, and Prometheus can share one that is not listening.
        held = self.enterContext(socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        prometheus = subprocess.Popen(
            ["prometheus", f"--web.listen-address={address}", "--log.level=error"], cwd=folder
        )
        self.addCleanup(prometheus.wait)
        self.addCleanup(prometheus.kill)
        return address

    def has_scraped(self, address):
        query = "tombola_tokens_total>0+and+histogram_quantile(1,tombola_batch_rows_bucket)==1"
        connection = http.client.HTTPConnection(address, timeout=PATIENCE)
        time.sleep(0.2)
        try:
            connection.request("GET", f"/api/v1/query?query={query}")
            return b'"value"' in connection.getresponse().read()
        except ConnectionError:
            return False
        finally:
            connection.close()

    @needs("prometheus")
    def test_prometheus_scrapes_the_metrics_and_pings_keep_an_idle_stream(self):
        server = self.serve()
        self.assert_serves(server)
        with futures.ThreadPoolExecutor() as pool:
            pinging = pool.submit(self.ping_an_idle_stream, self.bare_client(server))
            prometheus = self.start_prometheus(server)
            until(lambda: self.has_scraped(prometheus))
            pinging.result()


if __name__ == "__main__":
    unittest.main()
