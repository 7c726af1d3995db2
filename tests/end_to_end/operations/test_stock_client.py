"""The gRPC API through grpcio, which knows nothing of this project."""

import subprocess
import sys

import pytest
from harness.binary import FAIL, INCOMPLETE, PASS

health = pytest.importorskip("grpc_health.v1.health_pb2")
health_grpc = pytest.importorskip("grpc_health.v1.health_pb2_grpc")
stock = pytest.importorskip("harness.stock")


def submit(farm, role="operator"):
    arguments = [sys.executable, stock.EXAMPLE, farm.data / f"{role}.credentials"]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=False)


def test_the_example_submits_a_run_and_exits_with_its_verdict(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    passed = submit(farm)
    assert (passed.returncode, passed.stdout) == (PASS, "VERDICT_PASS\n"), passed.stderr
    farm.start_agent("c", "--inject", "flip")
    failed = submit(farm)
    assert (failed.returncode, failed.stdout.split()[0]) == (FAIL, "FINDING_KIND_DEVICE_FAULT")
    refused = submit(farm, "viewer")
    assert refused.returncode == INCOMPLETE
    assert "UNAUTHENTICATED" in refused.stderr


def test_health_and_reflection_need_no_token(farm):
    client = stock.connect(farm, "viewer")
    check = health_grpc.HealthStub(client.channel).Check
    for service in ["", "reprofarm.v1.FarmService", "reprofarm.v1.AgentService"]:
        reply = check(health.HealthCheckRequest(service=service), timeout=30)
        assert reply.status == health.HealthCheckResponse.SERVING
