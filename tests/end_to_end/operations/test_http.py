"""The JSON API, who may read it, and the server's limits."""

import base64
import contextlib
import json
import socket
import time

import pytest
from harness.binary import FAIL, wait_for
from harness.farm import ONE_CASE, fetch


def gather(farm, route, key):
    """All the items of a list, read one on a page."""
    items, path = [], f"/api/v1/{route}{'&' if '?' in route else '?'}limit=1"
    while path:
        page = json.loads(farm.get(path).body)
        assert len(page[key]) == 1
        items += page[key]
        path = page["next"]
    return items


def test_the_api_pages_through_all_that_the_commands_give(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.run()
    farm.start_agent("c/d", "--inject", "flip", state="c")
    report = farm.run(expect=FAIL)
    case = report["cases"][0]["id"]

    assert gather(farm, "runs", "runs") == farm.ask("runs")["runs"]
    assert [it["name"] for it in gather(farm, "devices", "devices")] == ["a", "b", "c/d"]
    lists = {key: gather(farm, f"runs/2/{key}", key) for key in ("cases", "devices")}
    assert farm.api("runs/2") | lists == report
    assert [it["id"] for it in gather(farm, "findings?show=all", "findings")] == ["2-1"]
    assert farm.api("findings/2-1")["finding"] == farm.ask("explain", "2-1")
    assert farm.api("compare?first=1&second=2") == farm.ask("compare", 1, 2, expect=FAIL)
    assert [it["id"] for it in farm.api("devices/c%2Fd")["findings"]] == ["2-1"]
    for route in ("devices/a/runs", f"cases/{case}"):
        assert [it["run"] for it in gather(farm, route, "runs")] == [2, 1]
    history = gather(farm, f"devices/a/cases/{case}", "runs")
    assert history[0]["digests"][0]["digest"] == history[1]["digests"][0]["digest"]
    assert farm.api("overview")["verdict"] == "fail"
    assert len(farm.api("runs/2/cases?q=GEMM&device=c/d")["cases"]) == 2


@pytest.mark.parametrize(
    ("route", "status", "words"),
    [
        ("runs/1", 404, "no run 1"),
        ("runs/1x", 404, "no run 1x"),
        ("runs/", 404, "no such page"),
        ("../../farm.db", 404, "no such page"),
        ("devices/%ff", 404, "\\xff"),
        ("findings/9-9", 404, "9-9"),
        ("cases/zz", 404, "no case zz"),
        ("runs?limit=1001", 400, "from 1 to 1000"),
        ("runs?before=-1", 400, "whole number"),
        ("findings?show=al", 400, 'did you mean "all"'),
        ("compare?first=1", 400, "two different runs"),
    ],
)
def test_a_wrong_request_is_refused_with_the_cause(farm, route, status, words):
    answer = farm.get(f"/api/v1/{route}")
    assert answer.status == status
    assert words in json.loads(answer.body)["error"]
    assert farm.get(f"/{route}").status == status


def test_it_is_read_only(farm):
    assert farm.get("/style.css?v=1", method="HEAD")[:2] == (200, b"")
    for method in ("POST", "PUT", "DELETE"):
        assert farm.get("/api/v1/runs", method=method).status == 405


def test_beyond_loopback_all_but_its_health_needs_a_viewers_token(unstarted_farm):
    farm = unstarted_farm
    farm.start_coordinator(http="0.0.0.0:0")
    token = farm.secrets("viewer")["token"]
    password = base64.b64encode(f"any:{token}".encode()).decode()
    for path in ("/", "/metrics", "/api/v1/overview"):
        assert fetch(farm.page_port(), path).status == 401
        assert farm.get(path, Authorization=f"Bearer {farm.secrets('agent')['token']}")[0] == 401
        assert farm.get(path, Authorization=f"Basic {password}").status == 200
        assert farm.get(path, Authorization=f"Bearer {token}").status == 200
    assert fetch(farm.page_port(), "/healthz")[:2] == (200, b"ok\n")
    farm.decide("token", "revoke", 2)
    assert farm.get("/", Authorization=f"Bearer {token}").status == 401

    farm.restart_coordinator("--public-status", http="0.0.0.0:0")
    assert fetch(farm.page_port(), "/").status == 200


def test_on_loopback_the_metrics_need_a_token_only_under_a_foreign_host_name(farm):
    assert fetch(farm.page_port(), "/metrics", Host="localhost:8000").status == 200
    assert fetch(farm.page_port(), "/metrics", Host="127.0.0.1.rebound.example").status == 401


def test_long_headers_and_idle_connections_hold_nobody_up(farm):
    assert farm.get("/", Cookie="x" * 12_000).status == 200
    assert farm.get("/", Cookie="x" * 17_000).status == 431
    farm.start_agent("a")
    farm.start_agent("b")
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", farm.page_port())
        idle = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(400)]
        assert farm.get("/").status == 200
        idle += [stack.enter_context(socket.create_connection(address, 60)) for _ in range(120)]
        assert idle[-1].recv(1) == b"", "one past the limit was answered"
        idle[0].setblocking(False)
        with pytest.raises(BlockingIOError):
            idle[0].recv(1)
        farm.run(suite=ONE_CASE)
        idle[0].settimeout(60)
        assert idle[0].recv(1) == b""
        time.sleep(1)
        wait_for(lambda: farm.get("/").status == 200)
