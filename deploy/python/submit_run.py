"""Submits a run and reads its report, with stock gRPC and no generated code.

    pip install grpcio grpcio-reflection
    python submit_run.py operator.credentials

It exits as `reprofarm run` does.
"""

import json
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

CASE = {
    "arithmetic": "ordered",
    "arithmetic_version": 1,
    "generator_version": 1,
    "fingerprint_version": 1,
    "gemm": {"m": 32, "n": 1024, "k": 1024, "weights": "WEIGHT_TYPE_BF16", "seed": 7},
}
SUITE = {"name": "from-python", "cases": [{"spec": CASE, "variations": [{}], "repeats": 3}]}
EXIT_CODES = {"VERDICT_PASS": 0, "VERDICT_FAIL": 1}
INCOMPLETE = 3


class Farm:
    """Calls FarmService with dictionaries, and learns its messages by reflection."""

    def __init__(self, credentials: Path) -> None:
        secrets = json.loads(credentials.read_text())
        self.channel = grpc.secure_channel(
            secrets["address"],
            grpc.ssl_channel_credentials(secrets["authority"].encode()),
            [
                ("grpc.ssl_target_name_override", secrets["server_name"]),
                ("grpc.max_receive_message_length", 256 << 20),
                ("grpc.enable_http_proxy", 0),
            ],
        )
        self.metadata = [("authorization", f"Bearer {secrets['token']}")]
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self.channel))
        self.service = pool.FindServiceByName("reprofarm.v1.FarmService")

    def call(self, name: str, **fields: Any) -> dict[str, Any]:
        method = self.service.methods_by_name[name]
        request = message_factory.GetMessageClass(method.input_type)
        response = message_factory.GetMessageClass(method.output_type)
        send = self.channel.unary_unary(
            f"/{self.service.full_name}/{name}", request.SerializeToString, response.FromString
        )
        reply = send(json_format.ParseDict(fields, request()), metadata=self.metadata, timeout=60)
        found: dict[str, Any] = json_format.MessageToDict(reply, preserving_proto_field_name=True)
        return found


def main() -> int:
    farm = Farm(Path(sys.argv[1]))
    # With the key, a coordinator that was restored meanwhile cannot answer with another run.
    key = uuid.uuid4().hex
    run = farm.call("SubmitRun", suite=SUITE, submission_key=key, timeout_ms=600_000)
    while farm.call("GetRun", run=run["id"], submission_key=key)["state"] == "RUN_STATE_RUNNING":
        time.sleep(0.5)
    report = farm.call("GetReport", run=run["id"], submission_key=key)
    for finding in report.get("findings", []):
        print(finding["kind"], finding["summary"])
    print(report["verdict"])
    return EXIT_CODES.get(report["verdict"], INCOMPLETE)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except grpc.RpcError as error:
        print(error, file=sys.stderr)
        sys.exit(INCOMPLETE)
