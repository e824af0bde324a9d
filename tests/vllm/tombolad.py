import os
import socket
import subprocess
import time


class Tombolad:
    """A server on a socket in a test's own folder."""

    def __init__(self, folder):
        # A socket's path is short, and a test's folder is not.
        self._folder = os.open(folder, os.O_PATH)
        self._path = f"/proc/{os.getpid()}/fd/{self._folder}/socket"
        self.address = f"unix:{self._path}"

    def start(self):
        self._process = subprocess.Popen(["server/tombolad", "--listen", self.address])
        while self._process.poll() is None:
            with socket.socket(socket.AF_UNIX) as probe:
                if not probe.connect_ex(self._path):
                    return
            time.sleep(0.02)
        raise RuntimeError("tombolad did not start")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        os.close(self._folder)
