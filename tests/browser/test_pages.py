"""The status page in Chromium, from a real coordinator and real agents."""

import os
import re

import pytest
from harness.binary import FAIL, wait_for
from harness.farm import ONE_CASE, SMALL_SUITE
from harness.hostile import DEVICE, MARKUP, run_hostile_farm

expect = pytest.importorskip("playwright.sync_api").expect

AIMED = "flip:layer=0,operation=down,position=5,column=17,bit=29"
SUITE = """
name = "nightly"
every = "1d"
[[gemm]]
m = [1, 65]
n = 700
k = 3000
[[model]]
model = "seeded:tiny"
prompts = ["The farm"]
new_tokens = 16
"""


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def test_an_empty_farm_says_how_to_add_an_agent_and_shows_one_that_comes(farm, page, inspect):
    page.goto(farm.sign_in_link())
    assert texts(page, "pre")[0].startswith("reprofarm agent")
    inspect("empty")
    farm.start_agent("a")
    expect(page.locator("#fleet tbody tr")).to_have_count(1)


def test_the_overview_leads_to_an_injected_faults_bit_and_to_its_history(farm, page, inspect):
    farm.start_agent("a")
    farm.start_agent("b", device="cpu:scalar")
    agent = farm.start_agent("faulty")
    farm.run(suite=SUITE)
    page.goto(farm.sign_in_link())
    expect(page.locator("h1")).to_have_text("The fleet agrees")
    inspect("small-pass")

    farm.restart_agent(agent, "faulty", "--inject", AIMED)
    farm.run(suite=SUITE, expect=FAIL)
    expect(page.locator("h1")).to_have_text("1 of 3 devices is wrong: faulty")
    inspect("small-overview")
    page.click("#findings h3 a")
    assert texts(page, "[id^=blamed]") == ["faulty"]
    assert "layer 0, operation down" in page.inner_text("main")
    assert texts(page, ".element figcaption")[0].startswith("Position 5, column 17: bit 29 differs")
    marks = page.locator(".bits mark")
    assert [mark.get_attribute("title") for mark in marks.all()] == ["bit 29"] * 3
    suspect, peer, reference = marks.all_text_contents()
    assert suspect != peer == reference
    assert page.locator(".map .tile").count() == 1
    assert page.locator(".texts pre").count() == 2
    assert "reprofarm replay 2-1.bundle --device cpu" in page.inner_text(".replay")
    inspect("small-finding")

    page.click("[id^=blamed] a")
    assert texts(page, "#runs tbody th") == ["Run 2", "Run 1"]
    assert page.locator(".chart circle").count() == 4
    inspect("small-device")
    page.click("#matrix tbody a >> nth=0")
    assert texts(page, "#history td:nth-child(3) b") == ["B", "A"]
    inspect("small-device-case")
    page.click("h1 a >> nth=0")
    assert len(texts(page, "#timings tbody th")) == 2
    inspect("small-case")
    page.click("text=Run 2 >> nth=-1")
    assert sorted(texts(page, "#matrix tbody tr:first-child b")) == ["A", "A", "B"]
    inspect("small-run")
    page.click("text=Compare with run 1")
    assert texts(page, "#moved td:last-child") == ["faulty"]
    inspect("small-comparison")
    for section in ("Runs", "Findings", "Devices"):
        page.click(f"nav >> text={section}")
        assert texts(page, "[aria-current]") == [section]
        inspect(f"small-{section.lower()}")


def test_the_lists_mark_and_find_the_blamed(farm, page, inspect):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("faulty", "--inject", "flip", "--label", "rack=r12")
    suite = "[[gemm]]\nm = [2, 5]\nn = 64\nk = 64\narithmetic = 'integer'\nrepeats = 3"
    farm.run("--only", "a", "--only", "b", suite=suite)
    farm.run(suite=suite, expect=FAIL)
    farm.start_agent("crashing", "--inject", "crash")
    farm.run(suite="fail_on = ['device_fault']\n" + suite, expect=FAIL)

    page.goto(farm.sign_in_link())
    assert "2 findings are open, of which 1 fails runs." in page.inner_text("#verdict")
    assert page.locator("#findings article").count() == 2
    inspect("small-two-findings")
    page.click("#fleet >> text=2 blamed")
    assert texts(page, "#devices tbody .badge[href]") == ["blamed in 3-1", "blamed in 2-1"]
    assert page.locator("#devices tbody tr").count() == 2
    assert page.inner_text("#blamed") == "2 blamed"
    page.click("nav >> text=Findings")
    assert texts(page, "#findings .badge") == ["fails", "warning"]
    page.fill("[name=q]", "rack=r12")
    page.click("text=Filter")
    assert texts(page, "#findings h3 a") == ["device fault 2-1"]
    page.click("#findings h3 a")
    inspect("small-self-check")
    page.goto(f"{farm.page}runs/2")
    assert texts(page, "#matrix .badge") == ["fails on 1 of 3"] * 2


def test_a_run_updates_itself_and_says_when_the_coordinator_is_gone(farm, page, complaints):
    farm.start_agent("a")
    farm.start_run("require.devices = 2\n" + SMALL_SUITE)
    page.goto(farm.sign_in_link())
    page.goto(f"{farm.page}runs/{farm.newest_run()['id']}")
    expect(page.locator("#verdict")).to_have_text("running")
    page.evaluate("window.wasNotReloaded = true")
    page.focus("#matrix a")

    farm.coordinator.kill()
    expect(page.locator("#stale")).to_be_visible()
    farm.coordinator.wait()
    farm.start_coordinator(http=farm.page.split("/")[2])
    farm.start_agent("b")
    expect(page.locator("#verdict")).to_have_text("pass")
    expect(page.locator("#stale")).to_be_hidden()
    assert page.evaluate("window.wasNotReloaded")
    assert page.evaluate("document.activeElement.tagName") == "A"
    complaints[:] = [text for text in complaints if "net::ERR_" not in text]


def test_the_keyboard_alone_reaches_a_finding(farm, page):
    farm.start_agent("a")
    farm.start_agent("faulty", "--inject", "flip")
    farm.run(suite=ONE_CASE, expect=FAIL)
    page.goto(farm.sign_in_link())
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("/findings/1-1$"))


def test_a_missed_night_shows_as_overdue(farm, page):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.run(suite='every = "1s"\n' + ONE_CASE)
    wait_for(lambda: farm.api("overview")["suites"][0]["is_overdue"])
    page.goto(farm.sign_in_link())
    assert texts(page, "h1") == ["The fleet is not proven"]
    assert texts(page, "#suites .badge") == ["pass", "overdue"]


@pytest.mark.parametrize("faulty", [["x"], ["x", "y"]], ids=["a tie", "a wrong majority"])
def test_the_digest_of_the_blamed_is_the_one_that_stands_out(farm, page, faulty):
    farm.start_agent("a", device="cpu:scalar")
    for name in faulty:
        farm.start_agent(name, "--inject", AIMED)
    farm.run(suite=SUITE, expect=FAIL)
    page.goto(farm.sign_in_link())
    page.goto(f"{farm.page}findings/1-1")
    assert texts(page, "[id^=blamed] a") == faulty
    assert texts(page, ".sides td:nth-child(2)") == ["a", ", ".join(faulty)]
    wrong = texts(page, ".sides .shade1")
    page.goto(f"{farm.page}runs/1")
    assert texts(page, "#matrix .shade1") == wrong


@pytest.mark.parametrize("faulty", [["x"], ["x", "y"]], ids=["a tie", "a wrong majority"])
def test_the_history_of_a_case_gives_the_known_answer_the_first_letter(farm, page, faulty):
    farm.start_agent("a")
    for name in faulty:
        farm.start_agent(name, "--inject", "flip")
    case = farm.run(suite=None, expect=FAIL)["cases"][0]
    page.goto(farm.sign_in_link())
    page.goto(f"{farm.page}cases/{case['id']}")
    (first,) = texts(page, ".shade0")
    assert case["known_answer"][:8] in first


@pytest.mark.parametrize("name", [".", ".."])
def test_a_device_named_like_a_folder_has_its_own_page(farm, page, name):
    farm.start_agent(name, state="dots")
    page.goto(farm.sign_in_link())
    page.goto(f"{farm.page}devices")
    page.click("tbody th a")
    assert texts(page, "h1")[0].split()[0] == name


def test_a_saved_report_needs_no_farm(farm, page, inspect, tmp_path):
    farm.start_agent("a")
    farm.start_agent("faulty", "--inject", AIMED)
    written = tmp_path / "written.html"
    farm.run("--html", written, suite=SUITE, expect=FAIL)
    page.goto(farm.sign_in_link())
    page.goto(f"{farm.page}runs/1")
    with page.expect_download() as download:
        page.click("text=Save as one file")
    assert download.value.path().read_bytes() == written.read_bytes()

    page.goto("about:blank")
    farm.stop()
    page.goto(written.as_uri())
    assert texts(page, "#verdict") == ["fail"]
    assert page.locator(".bits mark").count() == 3
    assert page.locator("a[href], script, form").count() == 0
    inspect("small-report")


def test_hostile_text_stays_text_on_every_page(farm, page, tmp_path):
    run_hostile_farm(farm, "--html", tmp_path / "report.html")
    page.goto(farm.sign_in_link())
    waiting, seen, shown = [farm.page, (tmp_path / "report.html").as_uri()], set(), ""
    while waiting:
        if (url := waiting.pop()) in seen:
            continue
        seen.add(url)
        assert page.goto(url).ok, url
        assert page.locator("i, body script").count() == 0, url
        shown += page.inner_text("main")
        links = page.eval_on_selector_all("main a[href], nav a", "all => all.map(a => a.href)")
        waiting += [link.split("#")[0] for link in links if not link.endswith(".html")]
    assert len(seen) > 12
    for text in (DEVICE, f"note={MARKUP}", "\\x1b[31m<script>", "\\xff\\xfe</pre><script>"):
        assert text in shown


def test_differences_between_groups_are_notes_beside_the_drift(farm, page):
    farm.start_agent("a", device="cpu:scalar")
    farm.start_agent("b", device="cpu:scalar")
    farm.start_agent("odd", "--inject", "flip")
    suite = "require.allow_missing = '34%'\n[[model]]\nmodel = 'seeded:tiny'\ntokens = [1, 2]\n"
    farm.run(suite=suite + "new_tokens = 2\narithmetic = 'layercast'\nthreads = 2")

    page.goto(farm.sign_in_link())
    page.goto(f"{farm.page}runs/1")
    assert texts(page, "#verdict") == ["pass"]
    assert texts(page, ".finding") == []
    assert "fails nothing" in texts(page, ".note p")[0]
    assert len(texts(page, ".note li")) == 2
    assert texts(page, "#unwitnessed li")[0].startswith("odd: no second witness")
    assert texts(page, "#drift th")[-2:] == ["logits differ", "from step"]
    assert texts(page, "#drift td")[-2:] == ["1 (100%)", "1"]


def test_a_device_shows_when_each_unit_was_checked_and_marks_its_faulty_core(farm, page, inspect):
    cores = sorted(os.sched_getaffinity(0))
    farm.start_agent("faulty", "--inject", f"flip:sm={cores[-1]},unit=fp64,band=3")
    farm.run(suite="[[memory]]\n[[screen]]\nunit = 'integer'")
    farm.run(suite="[[screen]]\nunit = ['fp32', 'fp64']", expect=FAIL)
    page.goto(farm.sign_in_link())
    page.goto(f"{farm.page}devices/faulty")
    assert texts(page, "#units tbody th") == ["fp32", "fp64", "integer", "memory"]
    badges = page.locator("#units .badge")
    assert badges.all_text_contents() == ["pass", "fail", "pass", "pass"]
    assert [it.get_attribute("href").split("?")[0][-1] for it in badges.all()] == list("2211")
    assert page.inner_text("#unchecked") == "Not checked in its recent runs: conversions."
    assert texts(page, "#sms .faulty") == [str(cores[-1])]
    assert page.locator("#sms li").count() >= len(cores)
    assert texts(page, "#locations li") == [f"Wrong: core {cores[-1]} in fp64 (band 3)"]
    inspect("silicon")
