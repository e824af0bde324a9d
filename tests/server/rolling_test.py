"""Every replica is killed or drained in turn, under `tombola load --check`."""

import contextlib
import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import unittest

from harness import PATIENCE, Case, Server, until
from loader import RunningLoad

STREAMS = 4
HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
ROUNDS = ["--workload=speculative", "--rule=block"]


def accepts(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class RollingTest(Case):
    def setUp(self):
        # Bazel's folder for a test is too deep for a socket's name.
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory(dir="/tmp")))
        self.paths = [self.folder / name for name in ("a", "b")]
        self.servers = [Server(f"--listen=unix:{path}") for path in self.paths]
        self.addCleanup(lambda: [server.stop() for server in self.servers])
        self.direct = ",".join(f"unix:{path}" for path in self.paths)

    def behind_haproxy(self):
        """Runs the manual's configuration, on this test's sockets."""
        manual = pathlib.Path("docs/replicas.md").read_text()
        configuration = re.search(r"```haproxy\n(.*?)```", manual, re.DOTALL)[1]
        front = self.folder / "front"
        places = iter([front, *self.paths])
        configuration, count = re.subn(r"\S+:\d+", lambda _: f"unix@{next(places)}", configuration)
        self.assertEqual(count, 3)
        (self.folder / "haproxy.cfg").write_text(configuration)
        proxy = subprocess.Popen([HAPROXY, "-db", "-f", self.folder / "haproxy.cfg"])
        self.addCleanup(proxy.wait)
        self.addCleanup(proxy.kill)
        until(lambda: accepts(front))
        return f"unix:{front}"

    def await_work(self, servers):
        """Every stream has come to one of these, and sequences have had time to grow there."""

        def total(name):
            return sum(server.metrics()[name] for server in servers)

        until(lambda: total("streams") == STREAMS)
        enough = total("steps_total") + 50 * STREAMS
        until(lambda: total("steps_total") > enough)

    def restart_each(self, address, ending, *flags):
        flags = [f"--concurrency={STREAMS}", "--batch=3", "--check", "--length=200", *flags]
        running = RunningLoad(self, address, *flags, f"--timeout={PATIENCE}")
        running.await_steps(1)
        for place in (0, 1, 0):
            old = self.servers[place]
            old.process.send_signal(ending)
            self.assertEqual(old.process.wait(PATIENCE), 0 if ending == signal.SIGTERM else -ending)
            with contextlib.suppress(AssertionError):  # that it was not killed
                old.stop()
            self.await_work([self.servers[1 - place]])
            self.servers[place] = Server(f"--listen=unix:{self.paths[place]}")
        return running.interrupt()

    def assert_goes_unnoticed(self, address, ending, *flags):
        """With a penalty, a draw depends on every token before it."""
        figures = self.restart_each(address, ending, "--frequency-penalty=1", *flags)
        self.assertEqual(figures["errors_by_cause"], {})

    def test_a_rolling_restart_changes_no_token(self):
        self.assert_goes_unnoticed(self.direct, signal.SIGTERM)

    def test_kills_in_the_middle_of_rounds_in_shared_memory_change_no_token(self):
        self.assert_goes_unnoticed(self.direct, signal.SIGKILL, *ROUNDS, "--transport=shm")

    def test_searches_only_start_again(self):
        figures = self.restart_each(self.direct, signal.SIGKILL, "--workload=beam")
        self.assertEqual(list(figures["errors_by_cause"]), ["start_again"])

    @unittest.skipUnless(HAPROXY, "HAProxy is not installed")
    def test_a_rolling_restart_behind_haproxy_changes_no_token(self):
        self.assert_goes_unnoticed(self.behind_haproxy(), signal.SIGTERM, "--transport=shm")

    @unittest.skipUnless(HAPROXY, "HAProxy is not installed")
    def test_kills_in_the_middle_of_rounds_behind_haproxy_change_no_token(self):
        self.assert_goes_unnoticed(self.behind_haproxy(), signal.SIGKILL, *ROUNDS)


if __name__ == "__main__":
    unittest.main()
