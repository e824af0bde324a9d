"""A gRPC server that is no good tombolad. Usage: impostor.py stranger|other_version|nonsense"""

import sys
from concurrent import futures

import grpc


def decode(requests, context):
    version = "999" if sys.argv[1] == "other_version" else None
    asked = dict(context.invocation_metadata())["tombola-draw-version"]
    context.send_initial_metadata([("tombola-draw-version", version or asked)])
    for _ in requests:
        yield b""  # a DecodeResponse with no rows


server = grpc.server(futures.ThreadPoolExecutor(1))
if sys.argv[1] != "stranger":
    methods = {"Decode": grpc.stream_stream_rpc_method_handler(decode)}
    service = grpc.method_handlers_generic_handler("tombola.v1.TombolaService", methods)
    server.add_generic_rpc_handlers([service])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"impostor: listening on 127.0.0.1:{port}", flush=True)
server.wait_for_termination()
