"""What each release stored and said, from the archives that tests/formats/freeze.py made."""

import json
import queue
import shutil

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness.binary import FAIL, ROOT, run, run_json, wait_for
from harness.farm import ONE_CASE, finish
from harness.formats import cut_to
from harness.stock import connect


@pytest.fixture(
    params=sorted((ROOT / "tests" / "data" / "formats").glob("*.tar.xz")), ids=lambda it: it.name
)
def frozen(request, tmp_path):
    """The archive, unpacked where the farm's fixture looks for its folders."""
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.fixture
def protocol(frozen):
    return descriptor_pb2.FileDescriptorSet.FromString((frozen / "protocol.bin").read_bytes()).file


def test_a_data_folder_gives_the_same_answers_to_its_own_credentials(frozen, unstarted_farm):
    credentials = shutil.copy(frozen / "data" / "viewer.credentials", frozen)
    unstarted_farm.start_coordinator()
    route = ["--credentials", credentials, "--coordinator", unstarted_farm.listen]
    for question, (code, answer) in json.loads((frozen / "answers.json").read_text()).items():
        assert cut_to(answer, run_json(*question.split(), *route, expect=code)) == answer, question


def test_a_spooled_result_is_delivered_under_the_devices_old_secret(frozen, unstarted_farm):
    farm = unstarted_farm
    farm.start_coordinator()
    # With this drill, a result that was computed again would be wrong.
    farm.start_agent("held", "--inject", "flip", device="cpu:scalar")
    wait_for(lambda: farm.newest_run()["state"] == "finished")
    assert farm.ask("report", 3)["coverage"]["ran"] == 2
    assert "enrolled" not in farm.log("coordinator")
    wait_for(lambda: not list(frozen.glob("held/*/spool/*")))


def test_a_bundle_replays(frozen):
    replay = ["replay", frozen / "finding.bundle", "--device", "cpu"]
    run(*replay)
    run(*replay, "--inject", "flip", expect=FAIL)


def test_a_file_of_baselines_judges_a_new_farm(frozen, other_farm):
    other_farm.decide("baseline", "import", frozen / "baselines.json")
    other_farm.start_agent("lone")
    assert other_farm.run(suite="require.baseline = true\n" + ONE_CASE)["verdict"] == "pass"


def parts_of(scope, prefix):
    """Each field, value and method, by its full name."""
    for group in ("message_type", "nested_type", "enum_type", "service"):
        for inner in getattr(scope, group, []):
            yield from parts_of(inner, f"{prefix}.{inner.name}")
    for field in getattr(scope, "field", []):
        yield f"{prefix}.{field.name}", (field.number, field.type, field.type_name, field.label)
    for value in getattr(scope, "value", []):
        yield f"{prefix}.{value.name}", value.number
    for it in getattr(scope, "method", []):
        yield f"{prefix}.{it.name}", (it.input_type, it.output_type, it.server_streaming)


def test_no_field_value_or_call_has_gone_or_changed(protocol, other_farm):
    pool = connect(other_farm).service.file.pool
    old, new = {}, {}
    for file in (file for file in protocol if file.package == "reprofarm.v1"):
        old.update(parts_of(file, file.package))
        current = pool.FindFileByName(file.name).serialized_pb
        new.update(parts_of(descriptor_pb2.FileDescriptorProto.FromString(current), file.package))
    assert len(old) > 500
    assert {name: new.get(name) for name in old} == old


def test_an_agent_that_knows_only_that_releases_messages_is_a_witness(frozen, protocol, other_farm):
    pool = descriptor_pool.DescriptorPool()
    for file in protocol:
        pool.Add(file)

    def message(name):
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"reprofarm.v1.{name}"))

    def call(name, requests, answer, token):
        method = channel.stream_stream(
            f"/reprofarm.v1.AgentService/{name}",
            lambda request: request.SerializeToString(),
            message(answer).FromString,
        )
        return method(requests, metadata=[("authorization", f"Bearer {token}")], timeout=120)

    channel = connect(other_farm).channel
    (spooled,) = frozen.glob("held/*/spool/*.result")
    result = message("Result").FromString(spooled.read_bytes().split(b"\n", 1)[1][32:])
    hello = {"device_id": "CPU-1", "instance": "1", "name": "old", "protocol": 1}
    hello["environment"] = result.environment
    request = message("EnrolRequest")(hello=hello)
    (enrolled,) = call(
        "Enrol", iter([request]), "EnrolResponse", other_farm.secrets("agent")["token"]
    )
    outbox = queue.SimpleQueue()
    outbox.put(message("AgentMessage")(hello=hello))
    outbox.put(message("AgentMessage")(ready={}))
    replies = call("Work", iter(outbox.get, None), "CoordinatorMessage", enrolled.secret)
    assert next(replies).welcome.name == "old"

    other_farm.start_agent("new")
    submitter = other_farm.start_run(ONE_CASE)
    result.lease.CopyFrom(next(reply.task.lease for reply in replies if reply.HasField("task")))
    outbox.put(message("AgentMessage")(result=result))
    assert finish(submitter)["coverage"]["ran"] == 2
    outbox.put(None)
