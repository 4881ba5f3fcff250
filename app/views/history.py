"""A cluster's failure history: upload it, see the fit, and plan from it."""

from collections.abc import Iterator
from typing import Any

import streamlit as st

from goodput.files.documents import dump_yaml
from goodput.history import Fit, fit
from goodput.history.result import SIGNIFICANT
from goodput.spelling import counted, format_duration, format_number

from .. import markup, session, uploads
from ..charts import history as charts
from ..markup import Card
from ..memory import remembered

_SACCT = (
    "sacct -a -D -X -P -S now-90days -E now \\\n"
    "    -o JobID,State,Start,End,ElapsedRaw,NNodes,NodeList > sacct.txt"
)
_OPTIONS = {
    "merge": ("One incident within", "1m"),
    "count": ("Also count these causes", "FAILED, OUT_OF_MEMORY"),
    "ignore": ("Do not count these", "maintenance"),
    "since": ("Watched since", "2026-01-01"),
    "until": ("Watched until", "2026-04-01"),
    "date_order": ("Order of dates", "dmy"),
    "min_nodes": ("Smallest job, in nodes", "8"),
    "job_nodes": ("For a job of (nodes)", "256"),
}
"""Labels and examples. The library's messages name the flags, so the labels do too."""
_MOST_ROWS = 40


def show() -> None:
    """The same fit as `goodput fit`."""
    source, fleet = st.columns([3, 2], gap="large")
    with source:
        label = "Output of sacct or sacctmgr, Xid lines, or a table with a time column"
        files = uploads.kept(label, "history", uploads.MAX_UPLOAD_MB, several=True)
    with fleet:
        options = _typed("nodes", "Nodes in the fleet, failed or not", "400")
    with st.expander("Which records count"):
        columns = st.columns(3)
        for index, (name, (label, example)) in enumerate(_OPTIONS.items()):
            with columns[index % 3]:
                options |= _typed(name, label, example)
    if not files:
        markup.hint("Your own failure rate matters more than any preset. On Slurm, upload this:")
        st.code(_SACCT, "bash")
        return
    with st.spinner("Reading the history", show_time=True):
        result = remembered(lambda: fit(files, **options), "fit", options, *files)
    markup.cards(_cards(result))
    markup.warnings(result.warnings)
    with markup.in_place():
        _offer(result)
    gaps, drift = st.columns(2, gap="large")
    if result.survival and result.mtbf_s:
        with gaps:
            markup.heading("Gaps between incidents")
            charts.show_gaps(result, result.mtbf_s)
    if result.drift:
        with drift:
            changes = result.drift.p_value < SIGNIFICANT
            markup.heading("The rate changes over time" if changes else "The rate shows no drift")
            charts.show_drift(result, result.drift)
    _records(result)


def _typed(name: str, label: str, example: str) -> dict[str, Any]:
    text = st.text_input(
        f"{label} `--{name.replace('_', '-')}`",
        key=f"fit-{name}",
        placeholder=f"such as {example}",
        persist_state="session",
    ).strip()
    return {name: text} if text else {}


def _cards(result: Fit) -> Iterator[Card]:
    fleet = f"on {counted(round(result.nodes), 'node')}" if result.nodes else "for the whole fleet"
    if bounds := result.mtbf_ci95_s:
        low, high = (format_duration(edge or 0) for edge in bounds)
        if result.mtbf_s:
            yield Card("MTBF", format_duration(result.mtbf_s), [f"95% CI {low} to {high}", fleet])
        else:
            yield Card("MTBF", f"over {low}", ["95% bound: no failure was seen", fleet])
    else:
        yield Card("MTBF", "Unknown", ["one incident gives no gap"])
    seen = f"{counted(result.failures, 'failure')} in {counted(result.incidents, 'incident')}"
    if rates := result.per_1000_node_days_ci95:
        low, high = map(format_number, rates)
        rate = format_number(result.per_1000_node_days) if result.per_1000_node_days else None
        details = [f"95% CI {low} to {high}" if rate else "95% bound", seen]
        yield Card("Per 1000 node-days", rate or f"under {high}", details)
    else:
        yield Card("Per 1000 node-days", "Unknown", [seen])
    if weibull := result.weibull:
        verdict = f"{'burstier' if weibull.shape < 1 else 'more even'} than exponential"
        details = [
            "95% CI {:.2f} to {:.2f}".format(*weibull.shape_ci95),
            verdict if weibull.p_value < SIGNIFICANT else "exponential fits",
        ]
        yield Card("Weibull shape", f"{weibull.shape:.2f}", details)
    if repair := result.repair:
        median = "Unknown" if repair.median_s is None else format_duration(repair.median_s)
        mean = f"mean {'at least ' * bool(repair.open)}{format_duration(repair.mean_s)}"
        yield Card("Median repair", median, [mean, f"from {counted(repair.finished, 'repair')}"])


def _offer(result: Fit) -> None:
    source = result.source()

    def use() -> None:
        with session.attempt("history") as state:
            notes = state.scenario.provenance
            others = {path: note for path, note in notes.items() if not path.startswith("failures")}
            own = result.to_scenario()["provenance"]
            state.change({"failures": [source], "provenance": others | own})

    in_use = session.current().scenario.provenance.get("failures.0") == result.provenance()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Plan from this history", "use-history", type="primary", on_click=use)
        text = dump_yaml(result.to_scenario())
        st.download_button("Download failures.yaml", text, "failures.yaml", on_click="ignore")
        markup.note(
            "The plan above uses this history."
            if in_use
            else "It replaces the scenario's failure sources, scaled to the job."
        )
    session.show_problem("history")


def _records(result: Fit) -> None:
    markup.heading("Which records counted", f"Read as {result.format}.")
    rows = [
        (cause.name, "yes" if cause.counted else "no", cause.reason, f"{cause.records:,}")
        for cause in result.causes[:_MOST_ROWS]
    ]
    if rest := result.causes[_MOST_ROWS:]:
        rows.append((f"{len(rest):,} others", "", "", f"{sum(c.records for c in rest):,}"))
    rows += [("skipped", "no", reason, f"{count:,}") for reason, count in result.skipped.items()]
    markup.table(("Cause", "A failure", "Why", "Records"), rows, left=3)
    if result.lemons and (lemons := result.lemons.nodes):
        markup.heading(f"Failing more than chance explains: {counted(len(lemons), 'node')}")
        worst = [(n.node, f"{n.failures:,}", f"{n.expected:.2g}") for n in lemons[:_MOST_ROWS]]
        markup.table(("Node", "Failures", "Expected"), worst)
