"""A real tombolad on loopback, and the clients that the tests of its operation use."""

import http.client
import os
import pathlib
import queue
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import time
import unittest

import grpc
from tombola.v1 import service_pb2 as pb
from tombola.v1 import service_pb2_grpc as rpc
from tombola.v1.settings_pb2 import Settings

PATIENCE = 120  # seconds; only a failing test waits this long
ALLOW_ENDLESS = f"--max-step-logits={2**34}"
MIB = 1 << 20
GREEDY = Settings(temperature=0)
SMALL = pb.SampleRequest(logits=[1, 3, 2], settings=GREEDY)
Code = grpc.StatusCode


def add(sequence, settings=GREEDY, **state):
    state = pb.State(settings=settings, **state)
    return pb.Change(kind=pb.CHANGE_KIND_ADD, sequence=sequence, state=state)


def draw(*sequences, changes=()):
    """Each sequence draws token 1, if it is greedy."""
    if changes and not sequences:
        return pb.DecodeRequest(changes=changes)
    return pb.DecodeRequest(
        changes=changes,
        vocab_size=3,
        logits=struct.pack("<3f", 1, 3, 2),
        sequences=sequences,
        logits_rows=[0] * len(sequences),
    )


def over_one_flat_row(vocab_size, rows, **fields):
    return pb.DecodeRequest(
        vocab_size=vocab_size,
        dtype=pb.DTYPE_BF16,
        logits=bytes(2 * vocab_size),
        row_count=rows,
        logits_rows=[0] * rows,
        **fields,
    )


def endless_step():
    """Far more work than a test has time for, as each cut falls within one great tie. It needs a
    server with ALLOW_ENDLESS."""
    settings = Settings(top_k=200000, top_p=0.9, logprobs=0)
    return over_one_flat_row(1 << 18, 65536, states=[pb.State(settings=settings)])


def burst(server, method, count, size):
    """Starts calls of `size` bytes of logits at once on one channel, and returns their codes."""
    logits = {"vocab_size": size // 4}
    if method == "Sample":
        request = pb.SampleRequest(logits_bytes=bytes(size), **logits).SerializeToString()
    else:
        request = pb.DecodeRequest(logits=bytes(size), row_count=1, **logits).SerializeToString()
    # On the wire, a unary call is a stream of one request.
    start = server.channel.unary_unary(f"/tombola.v1.TombolaService/{method}").future
    return [call.code() for call in [start(request, timeout=PATIENCE) for _ in range(count)]]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is not installed")


def run(*command):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)


class Stream:
    def __init__(self, stub, **options):
        self.requests = queue.SimpleQueue()
        self.call = stub.Decode(iter(self.requests.get, None), timeout=PATIENCE, **options)

    def step(self, request):
        self.requests.put(request)
        return next(self.call)

    def close(self):
        self.requests.put(None)
        self.call.cancel()


class BareClient:
    """Speaks just enough HTTP/2 to open a Decode stream, and then does only what it is told."""

    DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY = 0, 1, 3, 4, 6, 7

    def __init__(self, address, extra_headers):
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE)
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(self.SETTINGS, stream=0)
        self.receive(self.SETTINGS)
        self.send(self.SETTINGS, flags=1, stream=0)
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": "/tombola.v1.TombolaService/Decode",
            ":authority": address,
            "content-type": "application/grpc",
            "te": "trailers",
            **extra_headers,
        }
        block = "".join(f"\0{len(key):c}{key}{len(text):c}{text}" for key, text in headers.items())
        self.send(self.HEADERS, block.encode(), flags=4)
        self.receive(self.HEADERS)

    def send(self, kind, payload=b"", flags=0, stream=1):
        head = len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        self.socket.sendall(head + payload)

    def send_request(self, request, cut_short=0):
        message = request.SerializeToString()
        framed = struct.pack(">BI", 0, len(message)) + message
        self.send(self.DATA, framed[: len(framed) - cut_short])

    def receive(self, wanted):
        while True:
            head = self.socket.recv(9, socket.MSG_WAITALL)
            assert len(head) == 9, "the server closed the connection"
            payload = self.socket.recv(int.from_bytes(head[:3]), socket.MSG_WAITALL)
            assert head[3] not in (self.GOAWAY, self.RESET), payload
            if head[3] == self.PING and not head[4]:
                self.send(self.PING, payload, flags=1, stream=0)
            elif head[3] == wanted:
                return payload


class Server:
    def __init__(self, *flags, log=None):
        self.log_file = tempfile.TemporaryFile("w+")  # noqa: SIM115 - it lasts as long as this
        self.process = subprocess.Popen(
            ["server/tombolad", "--listen=127.0.0.1:0", "--metrics=0", *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=log or self.log_file,
            text=True,
            env=os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=8"},
        )
        self.address = self.process.stdout.readline().split()[-1]
        lines = (line for line in self.process.stdout if "http://" in line)
        self.metrics_address = next(lines).split("/")[2]
        self.channel = self.connect()
        self.stub = rpc.TombolaServiceStub(self.channel)

    def connect(self):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_receive_message_length", -1),
        ]
        return grpc.insecure_channel(self.address, options)

    def get(self, path):
        connection = http.client.HTTPConnection(self.metrics_address, timeout=PATIENCE)
        connection.request("GET", path)
        response = connection.getresponse()
        status, text = response.status, response.read().decode()
        connection.close()
        return status, text

    def metrics(self):
        lines = [line.split() for line in self.get("/metrics")[1].splitlines() if line[0] != "#"]
        return {name.removeprefix("tombola_"): float(value) for name, value in lines}

    def await_metric(self, name, value):
        until(lambda: self.metrics()[name] == value)

    def proc(self, name):
        return pathlib.Path(f"/proc/{self.process.pid}/{name}").read_text()

    def peak_bytes(self):
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", self.proc("status"))[1])

    def log(self):
        return os.pread(self.log_file.fileno(), 1 << 24, 0).decode()

    def stop(self):
        """A sanitizer's report makes the exit status other than 0."""
        self.channel.close()
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()
            self.process.communicate()
            self.log_file.close()


class Case(unittest.TestCase):
    def serve(self, *flags, **options):
        server = Server(*flags, **options)
        self.addCleanup(server.stop)
        return server

    def stream(self, server, **options):
        stream = Stream(server.stub, **options)
        self.addCleanup(stream.close)
        return stream

    def stream_within(self, server, step):
        """Returns once the server has begun the step."""
        stream, before = self.stream(server), server.metrics()["request_bytes_total"]
        stream.requests.put(step)
        server.await_metric("request_bytes_total", before + step.ByteSize())
        return stream

    def bare_client(self, server, headers=None):
        client = BareClient(server.address, headers or {})
        self.addCleanup(client.socket.close)
        return client

    def assert_serves(self, server):
        self.assertEqual(server.stub.Sample(SMALL, timeout=PATIENCE).rows[0].token, 1)

    def assert_fails(self, code, cause, call, *arguments, **options):
        with self.assertRaises(grpc.RpcError) as caught:
            call(*arguments, **options)
        self.assertEqual(caught.exception.code(), code, caught.exception.details())
        self.assertIn(cause, caught.exception.details())

    def assert_exits(self, status, cause, result):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(cause, result.stderr if status else result.stdout)
