"""The controls change the scenario, and the address follows."""

import pytest

import goodput
from goodput.app import link, session
from goodput.system.system import System
from tests.dashboard import samples
from tests.dashboard.driver import Page, small

SPARES = {"recovery.spares": 3, "recovery.repair": "5h", "job.replica_gpus": 64}


def mtbf_s(page):
    return System(page.scenario).hazards.mtbf_s


def test_more_gpus_fail_more_often_and_the_address_shares_the_result():
    page = Page(small()).slide("gpus", "2,048")

    assert mtbf_s(page) == pytest.approx(3600)
    assert page.control("select_slider", "mtbf").value == "1 h"
    assert page.scenario.name == "small (changed)"
    assert Page(**page.address).text == page.text
    assert page.click("undo").scenario == small()
    assert page.control("select_slider", "gpus").value == "512"


def test_a_browser_that_lags_behind_cannot_put_an_old_value_back():
    page = Page(small())
    lagging = page.control("select_slider", "mtbf").key, page.control("select_slider", "gpus").key

    page.slide("gpus", "2,048")

    assert page.control("select_slider", "mtbf").key != lagging[0]
    assert page.control("select_slider", "gpus").key == lagging[1], "it would lose the focus"


def test_spares_and_replicas_come_back_whole_from_a_visit_to_a_tiny_job():
    page = Page(small(SPARES), "compare").slide("gpus", "8").slide("restart", "2 min")

    scenario = page.slide("gpus", "512").scenario

    assert (scenario.recovery.spares, scenario.job.replica_gpus) == (3, 64)


def test_the_mtbf_control_scales_all_sources_alike():
    page = Page(small({"failures.hang": {"mtbf": "12h"}})).slide("mtbf", "6 h")

    assert [source.rate_factor for source in page.scenario.failures] == pytest.approx([0.5, 0.5])


def test_a_scenario_with_no_failures_says_so_until_it_is_given_an_mtbf():
    page = Page(small({"failures": None}))
    assert "needs a failure rate" in page.errors[0]

    assert not page.slide("mtbf", "4 h").errors
    assert mtbf_s(page) == 4 * 3600


def test_exact_values_can_be_typed():
    page = Page(small())
    page.app.toggle("exact").set_value(True)

    page.run().type("gpus-exact", "3,000").run()
    assert page.scenario.job.gpus == 3000

    for key, text, words in (("stall", "45", "no unit"), ("mtbf", "0", "cannot be 0")):
        before = page.scenario
        (error,) = page.type(f"{key}-exact", text).run().errors
        assert words in error
        assert page.scenario == before


def test_a_form_applies_its_fields_together_and_keeps_what_was_typed_when_refused():
    page = Page(small()).unfold("nodes")

    (error,) = page.type("recovery.spares", "4").click("apply-nodes").errors
    assert "recovery.repair" in error
    assert page.scenario == small()

    page.type("recovery.repair", "5h").type("elastic.min_gpus", "256").click("apply-nodes")
    assert (page.scenario.recovery.spares, page.scenario.elastic.min_gpus) == (4, 256)
    assert page.type("elastic.min_gpus", "").click("apply-nodes").scenario.elastic is None


def test_tiers_and_sources_can_be_added_edited_and_removed():
    page = Page(small()).unfold("tiers").click("add-local")
    page.type("tiers.0.stall", "1s").click("apply-tiers")
    assert [(t.name, t.stall_s) for t in page.scenario.tiers] == [("local", 1), ("storage", 30)]
    assert len(page.click("remove-tiers").scenario.tiers) == 1

    page.unfold("failures").click("add-hang").click("remove-failures")
    assert [source.name for source in page.scenario.failures] == ["hang"]


@pytest.mark.parametrize("fold", ["job", "tiers", "failures", "nodes", "other", "yaml"])
def test_applying_an_untouched_form_changes_nothing(fold):
    scenario = small({"recovery.repair": {"median": "1h", "mean": "3h"}, "job.start": "2027-03-01"})

    page = Page(scenario).unfold(fold).click(f"apply-{fold}")

    assert not page.errors
    assert page.scenario == scenario


def test_a_preset_a_scenario_a_plan_and_a_calibration_can_each_be_opened():
    page = Page(small())
    page.control("selectbox", "preset").set_value("spot-finetune")
    assert page.run().address["preset"] == "spot-finetune"

    assert page.upload("file", "s.yaml", small().to_yaml().encode("utf-16")).scenario == small()

    plan = goodput.plan(small(), levers=False)
    page.upload("file", "plan.json", plan.to_json().encode())
    assert page.scenario.tiers[0].interval_steps == plan.tiers[0].interval_steps

    assert page.upload("file", "c.json", samples.calibration()).scenario.tiers[0].calibration
    assert page.address["view"] == "calibration"


def test_it_opens_on_the_command_lines_scenario_unless_the_address_has_one(monkeypatch):
    monkeypatch.setattr(session, "opening", small())

    assert Page().scenario == small()
    assert Page(preset="spot-finetune").scenario.job.gpus == 8


def test_a_scenario_too_large_for_a_link_says_so(monkeypatch):
    page = Page(small())
    monkeypatch.setattr(link, "MAX_CHARACTERS", 100)

    assert "too large for a link" in page.run().text
    assert "scenario" not in page.address
