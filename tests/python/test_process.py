"""Threads, forks, servers and other libraries in the same process."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tombola
from tombola import Add, Settings


def run_python(script, *arguments):
    return subprocess.check_output(
        [sys.executable, "-Bc", script, *arguments], text=True, timeout=200
    )


def test_a_free_threaded_python_is_refused_before_native_code_loads():
    script = """if True:
        import sys
        sys.abiflags = "t"
        try:
            import tombola
        except ImportError as error:
            print("tombola._native" in sys.modules, error)"""
    assert run_python(script).startswith("False Tombola does not run on a free-threaded Python")


def test_threads_share_a_sampler(sampler, logits):
    def decode(sequence, own):
        own.apply(Add(sequence, Settings(seed=sequence)))
        return [own.step(logits[step % 8], sequence).tokens[0] for step in range(100)]

    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(decode, range(4), [sampler] * 4))
    assert texts == [decode(sequence, tombola.Sampler()) for sequence in range(4)]


def test_threads_each_get_their_own_steps_in_flight(sampler, logits):
    def draw(row):
        greedy = Settings(temperature=0)
        return {sampler.submit(logits[row], states=greedy).wait().tokens[0] for _ in range(50)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, range(8))) == [{token} for token in logits.argmax(1)]


def test_closing_ends_another_threads_loop_with_an_error(sampler, logits):
    running = threading.Event()

    def draw_for_ever():
        while sampler.step(logits):
            running.set()

    with ThreadPoolExecutor(1) as pool:
        loop = pool.submit(draw_for_ever)
        running.wait()
        sampler.close()
        with pytest.raises(ValueError, match="the sampler is closed"):
            loop.result()


def test_other_threads_run_while_a_step_waits(start_server, logits):
    server = start_server()
    with tombola.Sampler(server.address) as sampler:
        server.send_signal(signal.SIGSTOP)
        threading.Timer(0.1, server.send_signal, [signal.SIGCONT]).start()
        assert sampler.sample(logits, temperature=0).tolist() == logits.argmax(1).tolist()


def test_python_exits_with_a_buffer_while_a_daemon_thread_is_in_a_call():
    script = """if True:
        import itertools, threading, time, numpy, tombola
        sampler = tombola.Sampler(threads=1)
        buffer = sampler.host_buffer([4])
        draws = map(sampler.sample, itertools.repeat(numpy.zeros((64, 50000), "f")))
        thread = threading.Thread(target=all, args=[map(len, draws)], daemon=True)
        thread.start()
        time.sleep(0.2)
        print(thread.is_alive())
    """
    assert run_python(script) == "True\n"


def test_a_forked_child_draws_afresh_and_refuses_an_inherited_sampler():
    script = """if True:
        import os, numpy, tombola
        rows, inherited = numpy.zeros((64, 50000), "f"), tombola.Sampler(threads=1)
        before = tombola.sample(rows[:ROWS], seed=1)
        if not os.fork():
            print((tombola.sample(rows[:ROWS], seed=1) == before).all())
            try:
                inherited.sample(rows)
            except ValueError as error:
                print(error)
        else:
            os.wait()
    """
    # ThreadSanitizer lets no child of a process with threads start its own.
    rows = "1" if "tsan" in os.environ.get("LD_PRELOAD", "") else "64"
    assert run_python(script.replace("ROWS", rows)).splitlines() == [
        "True",
        "the sampler was opened before this process forked; open another",
    ]


def test_forked_children_with_no_seed_draw_different_tokens():
    script = """if True:
        import os, numpy, tombola
        row = numpy.zeros(50000, "f")
        tombola.sample(row)
        for _ in range(3):
            if not os.fork():
                print([int(tombola.sample(row)) for _ in range(4)], flush=True)
                os._exit(0)
            os.wait()
    """
    assert len(set(run_python(script).splitlines())) == 3


def test_a_child_of_a_connected_process_cannot_connect_and_harms_nobody(address):
    script = """if True:
        import os, sys, tombola
        sampler = tombola.Sampler(sys.argv[1], no_failover=True)
        if not os.fork():
            try:
                tombola.Sampler(sys.argv[1])
            except tombola.InvalidArgumentError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(sampler.sample([0, 99]))
    """
    refusal, token = run_python(script, address).splitlines()
    assert "fork before connecting" in refusal
    assert token == "1"


def test_threads_open_the_first_served_samplers_at_once(address):
    script = """if True:
        import sys, threading, tombola
        from concurrent.futures import ThreadPoolExecutor
        half_imported = threading.Event()
        def draw(number):
            assert not number or half_imported.wait(120)
            return int(tombola.Sampler(sys.argv[1]).sample([0, 99]))
        # The others come once the first has the module, and before its package has it.
        def delay(frame, event, _):
            if event == "return" and frame.f_code.co_name == "_load_unlocked":
                half_imported.set()
                threading.Event().wait(0.2)
        threading.setprofile(delay)
        with ThreadPoolExecutor(8) as pool:
            print(sum(pool.map(draw, range(8))))
    """
    assert run_python(script, address) == "8\n"


@pytest.mark.parametrize("transport", ["inline", "shm"])
def test_a_client_short_of_file_descriptors_is_told_so(address, transport):
    script = """if True:
        import os, resource, sys, tombola, tombola._served
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        held = [os.dup(1)]
        while held[-1] < 63:
            held.append(os.dup(1))
        while True:
            try:
                print(tombola.Sampler(sys.argv[1], transport=sys.argv[2]).sample([0, 99]))
                break
            except tombola.Error as error:
                print(error)
            os.close(held.pop())
        os.closerange(held[0], held[-1])
    """
    *refusals, token = run_python(script, address, transport).splitlines()
    assert token == "1"
    assert len(refusals) > 3
    assert all("this process has run out of file descriptors" in line for line in refusals)


@pytest.mark.parametrize("order", ["grpcio tombola", "tombola grpcio"])
def test_grpcio_works_beside_it_in_either_order(address, order):
    printed = subprocess.check_output(
        [sys.executable, "-B", "tests/python/neighbours.py", address, *order.split()], text=True
    )
    assert printed.split() == order.split() * 2


def test_embedding_loads_no_grpc_and_hides_no_stubs(tmp_path):
    (tmp_path / "tombola/v1").mkdir(parents=True)
    (tmp_path / "tombola/v1/service_pb2.py").write_text("print('stubs')")
    script = """if True:
        import sys
        sys.path.insert(0, sys.argv[1])
        import tombola.v1.service_pb2
        tombola.sample([1.0])
        print("libgrpc" in open("/proc/self/maps").read())
    """
    assert run_python(script, tmp_path).split() == ["stubs", "False"]


def test_a_lost_server_is_a_connection_error(start_server):
    server = start_server()
    sampler = tombola.Sampler(server.address, no_failover=True)
    server.kill()
    server.wait()
    with pytest.raises(ConnectionError, match="lost the server"):
        sampler.sample(np.zeros(4))


def test_tls_and_a_token_reach_a_server_that_asks_for_them(start_server, tmp_path):
    key, certificate, token = (tmp_path / name for name in ("key", "certificate", "token"))
    token.write_text("a-token-for-this-test-alone\n")
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=DNS:test"
    subprocess.check_call(
        ["../tombola_deps/bin/openssl", *request.split(), "-keyout", key, "-out", certificate]
    )
    server = start_server("--tls-cert", certificate, "--tls-key", key, "--token-file", token)
    trust = {"tls_ca_file": certificate, "tls_server_name": "test"}
    assert tombola.Sampler(server.address, token_file=token, **trust).sample([0, 99]) == 1
    with pytest.raises(tombola.InvalidArgumentError, match="token"):
        tombola.Sampler(server.address, **trust)


def test_options_are_checked_by_name():
    assert tombola.Sampler(backend="portable", threads=1).backend == "portable"
    with pytest.raises(ValueError, match="there is no backend 'tpu'"):
        tombola.Sampler(backend="tpu")
    with pytest.raises(TypeError, match="no option 'timeout'"):
        tombola.Sampler(timeout=3)
