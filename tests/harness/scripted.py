"""A coordinator on loopback that says only what a test tells it to, for one real agent."""

import functools
import json
import queue
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import descriptor_pb2, json_format, message_factory

from harness.binary import ROOT, wait_for
from harness.farm import children

VERSIONS = {"arithmetic_version": 1, "generator_version": 1, "fingerprint_version": 1}
COMMAND = {"fingerprint_version": 1, "command": {"name": "probe"}}
LEASE = {"run_key": "key", "task": 1, "attempt": 1}


def gemm(arithmetic="ordered", **shape):
    sizes = {"m": 2, "n": 3, "k": 4, "weights": "WEIGHT_TYPE_BF16"} | shape
    return {"arithmetic": arithmetic, "gemm": sizes} | VERSIONS


@functools.cache
def message_types():
    with tempfile.NamedTemporaryFile() as file:
        protoc = ["protoc", "--include_imports", f"--descriptor_set_out={file.name}"]
        subprocess.run([*protoc, "proto/agent.proto", "proto/worker.proto"], cwd=ROOT, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(file.read()).file
    return message_factory.GetMessages(files)


def message_type(name):
    return message_types()[f"reprofarm.{name if '.' in name else 'v1.' + name}"]


def encode(name, fields):
    return json_format.ParseDict(fields, message_type(name)()).SerializeToString()


class ScriptedCoordinator:
    """It welcomes each stream. `heard` has all that the agent has sent."""

    def __init__(self, farm):
        self.farm = farm
        self.heard = []
        self._read = 0
        self._outbox = queue.Queue()
        key, certificate = farm.folder / "key.pem", farm.folder / "certificate.pem"
        request = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=scripted", "-newkey", "ec"]
        curve = ["-pkeyopt", "ec_paramgen_curve:P-256"]
        subprocess.run(
            [*request, *curve, "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        methods = {
            "Enrol": grpc.unary_unary_rpc_method_handler(
                lambda *_: encode("EnrolResponse", {"secret": "secret"})
            ),
            "Work": grpc.stream_stream_rpc_method_handler(
                self._work, message_type("AgentMessage").FromString
            ),
        }
        service = grpc.method_handlers_generic_handler("reprofarm.v1.AgentService", methods)
        self._server = grpc.server(ThreadPoolExecutor(4), [service])
        identity = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
        port = self._server.add_secure_port("127.0.0.1:0", identity)
        self._server.start()
        credentials = {"format": 1, "address": f"127.0.0.1:{port}", "server_name": "scripted"}
        credentials |= {"authority": certificate.read_text(), "token": "token"}
        farm.data.mkdir()
        (farm.data / "agent.credentials").write_text(json.dumps(credentials))

    def start_agent(self, *flags):
        """Returns it and its worker's id, once it has asked for work."""
        known = len(self.heard)
        agent = self.farm.spawn("agent", *self.farm.agent_arguments("state"), *flags)
        wait_for(lambda: any(it.HasField("ready") for it in self.heard[known:]))
        return agent, children(agent)[0]

    def spooled(self):
        """The results on the agent's disk."""
        heading = len("reprofarm spool 1\n") + 32
        files = self.farm.folder.glob("state/*/spool/*.result")
        return [message_type("Result").FromString(it.read_bytes()[heading:]) for it in files]

    def say(self, **fields):
        self._outbox.put(encode("CoordinatorMessage", fields))

    def give(self, spec, **fields):
        self.say(task={"lease": LEASE, "spec": spec, "repeats": 1} | fields)

    def next(self, is_wanted):
        """The first such message after the last that was returned."""

        def find():
            unread = enumerate(self.heard[self._read :], self._read + 1)
            return next(((at, it) for at, it in unread if is_wanted(it)), None)

        self._read, message = wait_for(find, seconds=30, pause=0.01)
        return message

    def next_result(self):
        return self.next(lambda it: it.HasField("result")).result.outcome

    def next_so_far(self, is_wanted=lambda _: True):
        return self.next(
            lambda it: it.heartbeat.HasField("so_far") and is_wanted(it.heartbeat.so_far.outcome)
        ).heartbeat.so_far.outcome

    def hang_up(self, status=grpc.StatusCode.UNAVAILABLE):
        self._outbox.put(status)

    def stop(self):
        self._server.stop(0).wait()

    def _work(self, messages, context):
        outbox = self._outbox = queue.Queue()
        context.add_callback(lambda: outbox.put(grpc.StatusCode.UNAVAILABLE))
        threading.Thread(target=self._listen, args=(messages, outbox), daemon=True).start()
        yield encode("CoordinatorMessage", {"welcome": {"name": "agent", "heartbeat_ms": 200}})
        while isinstance(message := outbox.get(), bytes):
            yield message
        context.abort(message, "the script hangs up")

    def _listen(self, messages, outbox):
        try:
            for message in messages:
                self.heard.append(message)
                if message.HasField("goodbye"):
                    outbox.put(grpc.StatusCode.UNAVAILABLE)
        except grpc.RpcError:
            return
