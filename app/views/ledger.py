"""Where the time goes: today against the recommendation, by line and by cause."""

import streamlit as st

from goodput.results.plan import Plan
from goodput.spelling import format_number

from .. import markup
from ..charts import ledger


def show(plan: Plan) -> None:
    """Today is left out where the scenario gives no interval."""
    cases = ({"Today": plan.current} if plan.current else {}) | {"Recommended": plan}
    ledgers = {name: case.ledger_s for name, case in cases.items()}
    ledger.show_losses(ledgers)
    lines, causes = st.columns([6, 5], gap="large")
    with lines:
        totals = {"GPU-hours": plan.ledger_gpu_hours, "Cost": plan.ledger_money}
        known = {name: values for name, values in totals.items() if values}
        basis = "; GPU-hours and cost are of the recommendation" * bool(known)
        markup.heading("The ledger", f"Shares of wall time{basis}.")
        shares = [ledger.shares(ledger_s) for ledger_s in ledgers.values()]
        rows: list[list[str | markup.Key]] = [
            [
                ledger.key(line),
                *(f"{case[line]:.2%}" for case in shares),
                *(format_number(values[line]) for values in known.values()),
            ]
            for line in ("productive", *ledger.lines_shown(ledgers))
        ]
        markup.table(("Line", *ledgers, *known), rows)
    with causes:
        markup.heading("By cause of failure", "All the time that each one costs.")
        if any(plan.causes_s.values()):
            ledger.show_causes({name: case.causes_s for name, case in cases.items()}, ledgers)
        else:
            markup.hint("No simulated run met a failure.")
