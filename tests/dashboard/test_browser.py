"""A planning meeting in real Chromium, from a folder outside the checkout."""

import re

import pytest
from playwright.sync_api import expect

from goodput import Plan
from goodput.app.views import VIEWS
from tests.dashboard import samples
from tests.dashboard.browser import PATIENCE_MS, chromium, dashboard, new_page, settled
from tests.dashboard.driver import small
from tests.support import goodput_json

pytestmark = pytest.mark.slow
NAME = "**70B** <i>run</i>"


def test_from_a_scenario_to_a_plan_that_export_accepts(tmp_path):
    small({"name": NAME}).save(tmp_path / "scenario.yaml")
    (tmp_path / "calibration.json").write_bytes(samples.calibration())
    expect.set_options(timeout=PATIENCE_MS)
    flags = ("scenario.yaml", "--restart", "10m")

    with dashboard(*flags, cwd=tmp_path) as (_, address), chromium() as browser:
        page, requested, crashes = new_page(browser), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: crashes.append(error))
        page.goto(address)
        cards = page.locator(".gp-cards").first
        interval, goodput = (cards.locator(".gp-value").nth(index) for index in (0, 1))

        def view(name):
            page.get_by_role("tab", name=VIEWS[name].title).click()
            expect(page).to_have_url(re.compile(f"view={name}"))
            settled(page)

        printed = goodput_json("plan", *flags, "--no-levers", cwd=tmp_path)
        first = printed["tiers"][0]["interval_steps"]
        expect(page.locator("h1")).to_have_text(NAME)
        expect(interval).to_have_text(f"{first} steps")
        expect(goodput).to_have_text(f"{printed['goodput']:.2%}")
        expect(page.locator("svg text", has_text="Recommended:")).to_be_visible()

        # Moves that overtake the server must not put the MTBF control's old values back.
        for key in ("Left", "Left", "Left", "Right", "Right", "Right", "Right"):
            page.get_by_role("slider", name="GPUs").press(f"Arrow{key}")
            page.wait_for_timeout(230)
        expect(page.locator(".gp-title")).to_contain_text("1,024 GPUs")
        settled(page)
        expect(interval).not_to_have_text(f"{first} steps")
        # Twice the failures: by Young's formula, the interval falls by the root of 2.
        assert int(interval.inner_text().split()[0]) == pytest.approx(first / 2**0.5, rel=0.1)

        view("levers")
        before = goodput.inner_text()
        page.locator(".st-key-lever-restart-faster").get_by_role("button").click()
        expect(goodput).not_to_have_text(before)
        assert float(goodput.inner_text()[:-1]) > float(before[:-1])

        view("calibration")
        upload = page.locator(".st-key-calibration input[type=file]")
        upload.set_input_files(tmp_path / "calibration.json")
        expect(page.get_by_role("cell", name="16 GB").first).to_be_visible()
        page.get_by_role("button", name="Plan with it").click()
        expect(cards).to_contain_text("dcp-async")

        for name in ("ledger", "compare", "run", "calibration"):
            view(name)
            expect(page.locator("svg.marks:visible").first).to_be_visible()

        view("export")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download plan.json").click()
        download.value.save_as(tmp_path / "plan.json")
        shown = cards.inner_text()

        colleague = new_page(browser)
        colleague.goto(page.url)
        expect(colleague.locator(".gp-cards")).to_have_text(shown, use_inner_text=True)

    plan = Plan.load(tmp_path / "plan.json")
    steps = plan.tiers[0].interval_steps
    assert (plan.scenario.job.gpus, plan.scenario.recovery.restart_s) == (1024, 300)
    assert plan.mtbf_s == pytest.approx(2 * 3600)
    assert f"{steps} steps" in shown
    exported = goodput_json("export", tmp_path / "plan.json", "--to", "torchtitan")
    assert f"interval = {steps}" in exported["settings"]
    assert not crashes
    assert all(url.startswith((address, "blob:", "data:")) for url in requested)
