"""The Dockerfile's and the manifest's own words, on loopback and with paths in a scratch folder."""

import json
import re
import sys
from pathlib import Path

import grpc
import pytest
import yaml
from dockerfile_parse import DockerfileParser

from user import BARE, PINNED, RELEASE, assert_programs_work, block, decode, run, serving, shell

MANIFEST = Path("tools/deploy/kubernetes.yaml").absolute()
POD = next(yaml.safe_load_all(MANIFEST.read_text()))["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
LONGEST_STOP = 5


def instructions(name):
    with open("tools/deploy/Dockerfile", "rb") as file:
        steps = DockerfileParser(fileobj=file).structure
    return [step["value"] for step in steps if step["instruction"] == name]


def option(arguments, name):
    return dict(argument.partition("=")[::2] for argument in arguments)[name]


@pytest.fixture(scope="module")
def image(new_folder):
    folder = new_folder()
    _, make, unpack = instructions("RUN")
    assert make in block("building", "tools/package").splitlines()
    shell(unpack.replace("/opt/tombola", str(folder)), folder)
    shell(block("deploy", "openssl"), folder)
    (folder / "tests").symlink_to(Path("tests").absolute())
    return folder


def command_of(image, arguments, secrets="secrets"):
    (program,) = json.loads(*instructions("ENTRYPOINT"))
    local = [re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", argument) for argument in arguments]
    local = [each.replace("/run/secrets/tombola", str(image / secrets)) for each in local]
    return [image / "bin" / program, *local]


def assert_the_page_draws(image, server, address):
    command = block("deploy", f"--server {address}").replace(address, server.address)
    env = {"PATH": f"{image}/bin:{BARE['PATH']}"}
    embedded = command.partition("--server")[0]
    assert shell(command, image, env) == shell(embedded, image, env) != ""


def test_the_image_has_working_programs_and_is_not_roots(image):
    assert_programs_work(image / "bin")
    assert instructions("USER") == [f"65532:{POD['securityContext']['fsGroup']}"]


def test_the_image_serves_tls_only_to_those_with_the_token(image):
    arguments = json.loads(*instructions("CMD"))
    assert int(option(arguments, "--drain-timeout")) + LONGEST_STOP < 10
    tombola, trust = image / "bin/tombola", f"--tls-ca={image}/secrets/server.pem"
    with serving(*command_of(image, arguments)) as server:
        assert_the_page_draws(image, server, "127.0.0.1:7466")
        flags = [f"--server={server.address}", trust]
        assert decode(tombola, *flags, f"--token-file={image}/secrets/token") == PINNED
        assert "token" in run(tombola, "sample", "tests/data/gpt2.npy", *flags, cwd=image, status=2)


def test_the_image_does_not_start_without_its_secrets(image):
    command = command_of(image, json.loads(*instructions("CMD")), secrets="absent")
    assert "absent/" in run(*command, status=1)


def test_the_manifest_fits_the_schemas():
    report = run(Path(sys.executable).with_name("kubernetes-validate"), "--strict", MANIFEST)
    assert report.count("passed for resource") == 4


def test_the_manifest_names_the_image_of_this_release():
    assert CONTAINER["image"] == f"tombola:{RELEASE}"


def test_the_drain_fits_the_grace_period():
    drain = sum(int(option(CONTAINER["args"], f"--drain-{part}")) for part in ("delay", "timeout"))
    assert drain + LONGEST_STOP < POD["terminationGracePeriodSeconds"]


def test_the_pod_answers_its_probes_and_then_drains(image):
    with (
        serving(*command_of(image, CONTAINER["args"])) as server,
        grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        for name in ("readinessProbe", "livenessProbe"):
            probe = CONTAINER[name]["grpc"]
            assert option(CONTAINER["args"], "--listen") == f"0.0.0.0:{probe['port']}"
            service = probe.get("service", "").encode()
            request = bytes([0x0A, len(service)]) + service
            assert channel.unary_unary("/grpc.health.v1.Health/Check")(request, 60) == SERVING
        assert_the_page_draws(image, server, "tombola:7466")
        health = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", 60)
        assert next(health) == SERVING
        server.terminate()
        assert next(health) == NOT_SERVING
        assert server.wait(60) == 0
