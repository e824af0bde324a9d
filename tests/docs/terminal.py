"""Runs the manual's commands as a reader would, in a copy of the installed share/tombola."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

# A line, with those that its backslashes and its here-document take.
COMMAND = re.compile(r"^(?!$)(?:.*\\\n)*(?:.*<<'END'\n(?:.*\n)*?END|.*)$", re.MULTILINE)
SERVES = re.compile(r"tombola serve|tombolad(?! --(help|version))")
PATIENCE = 120
# tests/install names the folder of the installed commands.
PROGRAMS = Path(os.environ.get("TOMBOLA_PROGRAMS", "bin")).absolute()

# What the pages say, and what stands for it here: nothing listens beyond loopback or takes long.
STAND_INS = {
    "tools/tombola ": "tombola ",
    "0.0.0.0": "127.0.0.1",
    "sampler.example": "127.0.0.1",
    "/tmp/tombola.sock": "tombola.sock",
    "/srv/tries": "tries",
    "logits.npy": "tests/data/gpt2.npy",
    " --duration 3": "",
    "tombola load": "tombola load --duration 0.1 --warm-up 0",
}


class Terminal:
    def __init__(self, folder):
        self.folder, self.server, self.ports = folder, None, {}
        self.path = f"{PROGRAMS}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        (folder / "tries").mkdir()
        for name in ("client", "proto", "tests"):
            (folder / name).symlink_to(Path(name).resolve())

    def has(self, program):
        return shutil.which(program, path=self.path)

    def start(self, command, **streams):
        return subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.folder,
            # A sanitizer is preloaded for Python's sake, and curl hangs under it.
            env={**os.environ, "PATH": self.path, "no_proxy": "*", "LD_PRELOAD": ""},
            stdout=subprocess.PIPE,
            text=True,
            **streams,
        )

    def serve(self, command="tombola serve"):
        """Takes the last server's place, on free ports that later commands are pointed at."""
        self.close()
        if "--listen" not in command:
            command += " --listen 127.0.0.1:7466"
        ports = re.findall(r"\b[79]466\b", command)
        self.server = self.start("exec " + re.sub(r"\b[79]466\b", "0", command))
        announced = range(len(re.findall("--listen|--metrics", command)))
        lines = "".join(self.server.stdout.readline() for _ in announced)
        self.ports = dict(zip(ports, re.findall(r"127\.0\.0\.1:(\d+)", lines), strict=True))

    def localise(self, text):
        if "7466" in text and not self.server:
            self.serve()
        return re.sub(r"\b[79]466\b", lambda port: self.ports[port[0]], text)

    def run(self, command):
        """What the command prints, on both streams. It must succeed."""
        for theirs, ours in STAND_INS.items():
            command = command.replace(theirs, ours)
        if SERVES.match(command):
            self.serve(command)
            return ""
        with self.start(self.localise(command), stderr=subprocess.STDOUT) as process:
            try:
                printed, _ = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        assert process.returncode == 0, f"{command}\n{printed}"
        return printed

    def close(self):
        if self.server:
            with self.server as server:
                self.server = None
                server.terminate()
            assert server.returncode == 0
