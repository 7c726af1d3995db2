"""The gRPC API through grpcio, which knows nothing of this project."""

import runpy
import subprocess
import sys

import pytest
from harness.binary import FAIL, INCOMPLETE, PASS, ROOT

grpc = pytest.importorskip("grpc")
health = pytest.importorskip("grpc_health.v1.health_pb2")
health_grpc = pytest.importorskip("grpc_health.v1.health_pb2_grpc")

EXAMPLE = ROOT / "deploy" / "python" / "submit_run.py"


def submit(farm, role="operator"):
    arguments = [sys.executable, EXAMPLE, farm.data / f"{role}.credentials"]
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


def test_health_and_reflection_need_no_token_and_all_else_does(farm):
    client = runpy.run_path(str(EXAMPLE))["Farm"](farm.data / "viewer.credentials")
    check = health_grpc.HealthStub(client.channel).Check
    for service in ["", "reprofarm.v1.FarmService", "reprofarm.v1.AgentService"]:
        reply = check(health.HealthCheckRequest(service=service), timeout=30)
        assert reply.status == health.HealthCheckResponse.SERVING
    client.metadata = []
    for method in client.service.methods:
        with pytest.raises(grpc.RpcError) as refusal:
            client.call(method.name)
        assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
