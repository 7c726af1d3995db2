"""The status page in Chromium, with a simulated fleet of 500 devices."""

import pytest
from harness.binary import FAIL
from harness.simulation import WIDE_SUITE, end_simulation, simulate

expect = pytest.importorskip("playwright.sync_api").expect

FAULTY = "sim017-gpu5"
HEADING = 'name = "nightly"\nevery = "1d"\n'


def test_500_devices_and_200_cases_stay_usable(unstarted_farm, page, inspect):
    farm = unstarted_farm
    farm.start_coordinator("--lease-time", "10s")
    fleet = simulate(farm, 500, driver="570.172.08")
    one_case = "[[gemm]]\nm = 2048\nn = 1024\nk = 4096\nseed = 99\nrepeats = 3"
    for _ in range(3):
        farm.run(suite=HEADING + one_case)
    end_simulation(farm, fleet)
    simulate(farm, 500, faulty=FAULTY)
    farm.run(suite=HEADING + WIDE_SUITE, expect=FAIL)

    page.goto(farm.sign_in_link())
    assert page.locator("#fleet tbody tr").count() == 4
    inspect("large-overview")
    page.click("#findings h3 a")
    expect(page.locator("#changes tbody")).to_contain_text(f"driver570.172.08580.95.05{FAULTY}")
    inspect("large-finding")

    assert len(page.goto(f"{farm.page}runs/4").body()) < 500_000
    rows = page.locator("#matrix tbody tr")
    assert rows.count() == 200
    expect(rows.first).to_contain_text(FAULTY)
    inspect("large-run")
    page.fill("[name=q]", "X1024x")
    page.select_option("[name=architecture]", "sm_80")
    page.check("[name=show]")
    page.click("text=Filter")
    expect(rows).to_have_count(4)
    page.goto(page.url)
    assert "architecture=sm_80" in page.url
    assert page.locator("#matrix thead th").all_text_contents() == ["Case", "Verdict", "sm_80"]
    assert page.is_checked("[name=show]")

    page.click(f"#matrix >> text={FAULTY} >> nth=0")
    assert page.locator(".chart .mark").count() == 1
    inspect("large-device")
    page.click("#matrix tbody a >> nth=0")
    assert page.locator("#history td:nth-child(3) b").all_text_contents() == ["B", "A", "A", "A"]
    inspect("large-device-case")
    page.click("h1 a >> nth=0")
    assert page.locator("#timings tbody tr").count() == 4
    inspect("large-case")
    page.goto(f"{farm.page}compare?first=3&second=4")
    inspect("large-comparison")

    page.goto(f"{farm.page}devices")
    inspect("large-devices")
    for count in (200, 100):
        page.click("[rel=next]")
        expect(page.locator("#devices tbody tr")).to_have_count(count)
    assert page.locator("[rel=next]").count() == 0
