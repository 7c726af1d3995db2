"""The status page, as headless Chromium builds it from a real coordinator."""

import base64
import http.client
import shutil
import subprocess
import urllib.parse

import lxml.html
import pytest
from harness.binary import FAIL
from harness.farm import SMALL_SUITE

MARKUP = "<i>\"x\" & 'y'</i>"


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")

    def load(url):
        flags = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"]
        # No name resolves, so the browser can reach loopback and nothing else.
        flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command = [chromium, *flags, "--enable-logging=stderr", "--dump-dom", url]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        assert "CONSOLE" not in result.stderr
        return lxml.html.fromstring(result.stdout, base_url=url)

    return load


def texts(page, path):
    return [" ".join(node.text_content().split()) for node in page.xpath(path)]


def status_of(farm, path, method="GET", headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", urllib.parse.urlsplit(farm.page).port)
    connection.request(method, path, headers=headers or {})
    with connection.getresponse() as response:
        return response.status


def test_an_empty_farm_says_how_to_add_an_agent(farm, browse):
    assert texts(browse(farm.page), "//pre")[0].startswith("reprofarm agent")


def test_the_overview_leads_to_the_matrix_and_the_faulty_device(farm, browse):
    farm.start_agent(MARKUP, "--label", f"note={MARKUP}", state="a")
    farm.start_agent("b", device="cpu:scalar")
    farm.start_agent("faulty", "--inject", "flip", device="cpu:scalar")
    report = farm.run(suite=f'name = """{MARKUP}"""\n{SMALL_SUITE}', expect=FAIL)

    overview = browse(farm.page)
    assert texts(overview, "//*[@id='devices']//td[1]") == [MARKUP, "b", "faulty drill: flip"]
    assert texts(overview, "//*[@id='runs']//td")[:3] == ["Run 1", MARKUP, "fail"]
    overview.make_links_absolute()
    page = browse(overview.xpath("//*[@id='runs']//a/@href")[0])
    assert texts(page, "//*[@id='verdict']") == ["fail"]
    assert texts(page, "//*[@id='matrix']/thead//th")[2:] == report["architectures"]
    assert texts(page, "//*[@id='matrix']/tbody//th") == [case["name"] for case in report["cases"]]
    assert sorted(texts(page, "//*[@id='matrix']/tbody/tr[1]//b")) == ["A", "A", "B"]
    assert all("against faulty" in finding for finding in texts(page, "//*[@class='finding']"))
    assert overview.xpath("//i") + page.xpath("//i") == []


def test_differences_between_groups_are_notes_beside_the_drift(farm, browse):
    farm.start_agent("a", device="cpu:scalar")
    farm.start_agent("b", device="cpu:scalar")
    farm.start_agent(MARKUP, "--inject", "flip", state="odd")
    suite = "require.allow_missing = '34%'\n[[model]]\nmodel = 'seeded:tiny'\ntokens = [1, 2]\n"
    report = farm.run(suite=suite + "new_tokens = 2\narithmetic = 'layercast'\nthreads = 2")

    page = browse(f"{farm.page}runs/{report['run']['id']}")
    assert texts(page, "//*[@id='verdict']") == ["pass"]
    assert texts(page, "//*[@class='finding']") == []
    assert "fails nothing" in texts(page, "//*[@class='note']/p")[0]
    assert len(texts(page, "//*[@class='note']//li")) == 2
    assert texts(page, "//*[@id='unwitnessed']/li")[0].startswith(f"{MARKUP}: no second witness")
    assert texts(page, "//*[@id='drift']//th")[-2:] == ["logits differ", "from step"]
    assert texts(page, "//*[@id='drift']//td")[-2:] == ["1 (100%)", "1"]
    assert page.xpath("//i") == []


def test_it_is_read_only_and_knows_its_routes(farm):
    assert status_of(farm, "/style.css?v=1", "HEAD") == 200
    assert status_of(farm, "/", "POST") == 405
    for path in ["/runs/1", "/runs/", "/runs/1x", "/../farm.db"]:
        assert status_of(farm, path) == 404


def test_beyond_loopback_it_needs_the_viewers_token(unstarted_farm):
    farm = unstarted_farm
    farm.start_coordinator(http="0.0.0.0:0")
    password = base64.b64encode(f"any:{farm.secrets('viewer')['token']}".encode()).decode()
    agents = {"Authorization": f"Bearer {farm.secrets('agent')['token']}"}
    assert status_of(farm, "/") == 401
    assert status_of(farm, "/", headers=agents) == 401
    assert status_of(farm, "/", headers={"Authorization": f"Basic {password}"}) == 200

    farm.coordinator.terminate()
    farm.coordinator.wait()
    farm.start_coordinator("--public-status", http="0.0.0.0:0")
    assert status_of(farm, "/") == 200
