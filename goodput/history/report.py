"""A fit as text: the answer, how sure it is, and what it rests on."""

from collections.abc import Iterator
from pathlib import PurePath

from goodput.history.result import SIGNIFICANT, Fit
from goodput.plaintext import labelled
from goodput.spelling import counted, format_duration, format_number

_MOST_ROWS = 10
_MOST_LEMONS = 5
_NAME_WIDTH = 30


def report(fit: Fit) -> str:
    """The whole report, within 80 columns."""
    rows = [*_rates(fit), *_shape(fit), *_repair(fit), *_drift(fit), *_lemons(fit), _basis(fit)]
    return "\n\n".join(part for part in (labelled(rows), _records(fit)) if part)


def _rates(fit: Fit) -> Iterator[tuple[str, str]]:
    fleet = f"on {counted(round(fit.nodes), 'node')}" if fit.nodes else "for the whole fleet"
    if not fit.mtbf_ci95_s:
        yield "MTBF", "unknown: one incident gives no gap"
        return
    low, high = (format_duration(edge or 0) for edge in fit.mtbf_ci95_s)
    if fit.mtbf_s:
        yield "MTBF", f"{format_duration(fit.mtbf_s)} {fleet} (95% CI {low} to {high})"
    else:
        yield "MTBF", f"above {low} {fleet} (95% bound): no failure was seen"
    if fit.per_1000_node_days_ci95:
        low, high = map(format_number, fit.per_1000_node_days_ci95)
        unit = "failures per 1000 node-days"
        if rate := fit.per_1000_node_days:
            yield "Rate", f"{format_number(rate)} {unit} (95% CI {low} to {high})"
        else:
            yield "Rate", f"below {high} {unit} (95% bound)"


def _shape(fit: Fit) -> Iterator[tuple[str, str]]:
    if not (weibull := fit.weibull):
        if fit.mtbf_s:
            yield "Gaps", "too few to fit a shape; taken as exponential"
        return
    verdict = "burstier than exponential" if weibull.shape < 1 else "more even than exponential"
    if weibull.p_value >= SIGNIFICANT:
        verdict = "exponential fits"
    low, high = weibull.shape_ci95
    yield (
        "Gaps",
        f"{verdict} ({_p(weibull.p_value)}): Weibull shape {weibull.shape:.3g} "
        f"(95% CI {low:.2f} to {high:.2f}), scale {format_duration(weibull.scale_s)}",
    )


def _repair(fit: Fit) -> Iterator[tuple[str, str]]:
    if repair := fit.repair:
        median = "unknown" if repair.median_s is None else format_duration(repair.median_s)
        mean = ("at least " if repair.open else "") + format_duration(repair.mean_s)
        basis = counted(repair.finished, "repair")
        basis += f" and {repair.open:,} still open" if repair.open else ""
        down = counted(repair.most_down, "node")
        yield "Repair", f"median {median}, mean {mean}, from {basis}; at most {down} down at once"


def _drift(fit: Fit) -> Iterator[tuple[str, str]]:
    if drift := fit.drift:
        verdict = "the rate changes" if drift.p_value < SIGNIFICANT else "none shown"
        counts = ", ".join(f"{period.failures}" for period in drift.periods)
        period = format_duration(drift.period_s)
        yield "Drift", f"{verdict} ({_p(drift.p_value)}). Failures by period of {period}: {counts}"


def _lemons(fit: Fit) -> Iterator[tuple[str, str]]:
    if not (lemons := fit.lemons):
        return
    text = "no node fails more than chance explains"
    if lemons.nodes:
        verb = "fails" if len(lemons.nodes) == 1 else "fail"
        text = f"{counted(len(lemons.nodes), 'node')} {verb} more than chance explains"
        if lemons.worst_5_percent_share:
            text += f"; the worst 5% of nodes have {lemons.worst_5_percent_share:.1%} of failures"
    yield "Lemons", text
    for lemon in lemons.nodes[:_MOST_LEMONS]:
        expected = format_number(round(lemon.expected, 2))
        yield "", f"{_cut(lemon.node, 40)}: {lemon.failures:,} against {expected} expected"


def _basis(fit: Fit) -> tuple[str, str]:
    text = counted(fit.failures, "failure")
    if fit.failures:
        text += f" in {counted(fit.incidents, 'incident')}"
        text += f" (merged within {format_duration(fit.merge_s)})"
    if fit.node_days:
        text += f" over {format_number(fit.node_days)} node-days"
    elif fit.exposure_s:
        text += f" over {format_duration(fit.exposure_s)}"
    if fit.since and fit.until:
        text += f", {fit.since[:10]} to {fit.until[:10]}"
    name = counted(len(fit.files), "file") if fit.files[1:] else PurePath(fit.files[0]).name
    return "Basis", f"{text}; {_cut(name, 60)}, read as {fit.format}"


def _records(fit: Fit) -> str:
    rows: list[tuple[str, str, str]] = []
    for title, wanted in (("Counted as failures", True), ("Not counted", False)):
        causes = [cause for cause in fit.causes if cause.counted == wanted]
        shown = causes if len(causes) <= _MOST_ROWS + 1 else causes[:_MOST_ROWS]
        section = [(c.records, _cut(c.name, _NAME_WIDTH), c.reason) for c in shown]
        if rest := causes[len(shown) :]:
            section.append((sum(c.records for c in rest), "others", "--json lists them"))
        if section:
            rows.append(("", title, ""))
            rows += [(f"{records:,}", name, reason) for records, name, reason in section]
    widths = [max((len(row[column]) for row in rows if row[0]), default=0) for column in (0, 1)]
    lines = [
        f"  {records:>{widths[0]}}  {name:<{widths[1]}}  {reason}" if records else name
        for records, name, reason in rows
    ]
    if fit.skipped:
        width = max(widths[0], *(len(f"{rows:,}") for rows in fit.skipped.values()))
        lines += ["Skipped", *(f"  {n:>{width},}  {why}" for why, n in fit.skipped.items())]
    return "\n".join(lines)


def _p(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
