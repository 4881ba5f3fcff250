"""What a user should know before trusting a fit."""

from collections.abc import Iterator

import numpy as np

from goodput.formats.base import Notice
from goodput.history.classification import Failures
from goodput.history.exposure import Watch
from goodput.history.options import Options
from goodput.history.readers import sacct
from goodput.history.readers.times import spell_date
from goodput.history.records import History
from goodput.history.result import SIGNIFICANT, Fit
from goodput.history.source import has_days_only
from goodput.spelling import counted, format_duration, format_number

FEW_INCIDENTS = 20


def notices_for(
    fit: Fit, history: History, failures: Failures, watch: Watch, options: Options
) -> list[Notice]:
    """Each gives the evidence, its effect on the answer, and a next step."""
    found = (
        *_on_evidence(fit, failures),
        *_on_silence(history, watch),
        *_on_incidents(fit, failures, options),
        *(_on_jobs(fit, options) if history.format == sacct.NAME else ()),
    )
    return [Notice(code=code, message=message) for code, message in found]


def _on_evidence(fit: Fit, failures: Failures) -> Iterator[tuple[str, str]]:
    if fit.nodes is None:
        named = len(failures.node_names)
        seen = f" The failures name {counted(named, 'node')}, but healthy ones do not show."
        yield (
            "no-fleet-size",
            "the fleet's size is missing, so there is no rate per node, and the MTBF holds only "
            f"for a job on all of it.{seen if named else ''} Give it with --nodes.",
        )
    if fit.exposure_s is None:
        yield (
            "one-incident",
            "the records start with their only incident, so they give no rate. Give --since and "
            "--until, the period in which the fleet was watched.",
        )
    elif not fit.failures:
        yield (
            "no-failures",
            "no record counts as a failure, so there is only a bound, and a source written from "
            "it stands at that bound. Fit a longer history, or count more causes with --count.",
        )
    elif fit.incidents < FEW_INCIDENTS and fit.mtbf_ci95_s:
        low, high = (format_duration(edge or 0) for edge in fit.mtbf_ci95_s)
        yield (
            "few-failures",
            f"the history holds only {counted(fit.incidents, 'incident')}, so the MTBF could be "
            f"{low} to {high} (95% CI) and the best interval is uncertain too. Fit a longer "
            "history, or plan for the low end: so few cannot rule out bursts.",
        )
    if fit.mtbf_s and fit.exposure_s and fit.exposure_s > 1.2 * fit.mtbf_s * fit.incidents:
        yield (
            "quiet-start",
            f"the first failure comes {format_duration(failures.time_s[0])} after time 0. The "
            "rate per node and the source count that quiet time, and the MTBF does not. Say when "
            "the watch began with --since, such as --since 0s.",
        )
    if fit.drift and fit.drift.p_value < SIGNIFICANT:
        low, high = (f"{factor:.2f}" for factor in fit.drift.rate_ci95)
        yield (
            "drift",
            "the rate changes over time, so the coming weeks may be unlike the mean. The source's "
            f"rate_ci95 is widened to {low} to {high}. If the cluster has changed for good, fit "
            "the time since with --since.",
        )


def _on_silence(history: History, watch: Watch) -> Iterator[tuple[str, str]]:
    """Of n exponential gaps, one takes a share x > 1/2 with chance n (1 - x)^(n - 1)."""
    edges_s = np.concatenate([[watch.start_s], watch.incident_s, [watch.end_s]])
    gaps_s = np.diff(watch.clock(edges_s))
    count, longest = int((gaps_s > 0).sum()), int(gaps_s.argmax())
    share = gaps_s[longest] / gaps_s.sum() if count else 0.0
    if share > 0.5 and count * (1 - share) ** (count - 1) < 0.001 and history.clock == "dates":
        first, last = (spell_date(edge)[:10] for edge in edges_s[longest : longest + 2])
        yield (
            "long-silence",
            f"nothing failed from {first} to {last}, which is {share:.0%} of the watch. If a date "
            "is wrong or records are missing, the rate is far too low. Correct the file, or set "
            "the period with --since and --until.",
        )


def _on_incidents(fit: Fit, failures: Failures, options: Options) -> Iterator[tuple[str, str]]:
    if has_days_only(failures):
        yield (
            "days-only",
            "every time is a whole day, so each day's failures merge: the MTBF is too long and the "
            "shape says nothing. The source counts each failure alone. Add the time of day.",
        )
    elif fit.mtbf_s and fit.failures > fit.incidents and fit.merge_s > 0.1 * fit.mtbf_s:
        yield (
            "wide-merge",
            f"--merge {format_duration(fit.merge_s)} is {fit.merge_s / fit.mtbf_s:.0%} of the "
            "MTBF, so unrelated failures merge by chance and the MTBF is too long. Shorten it.",
        )
    elif fit.nodes and not options.job_nodes and fit.failures > 1.1 * fit.incidents:
        yield (
            "shared-incidents",
            f"nodes fail together. The source counts incidents, which is right for a job of "
            f"{format_number(round(fit.nodes))} nodes or more; a much smaller one meets up to "
            f"{fit.failures / fit.incidents:.2f} times as many per node. Give the job's size "
            "with --job-nodes.",
        )


def _on_jobs(fit: Fit, options: Options) -> Iterator[tuple[str, str]]:
    crashes = sum(c.records for c in fit.causes if c.counted and c.name == "FAILED")
    if crashes > fit.failures / 2 and not options.min_nodes:
        yield (
            "mostly-crashes",
            f"{crashes:,} of the {fit.failures:,} failures are FAILED jobs. Slurm gives that state "
            "to GPU faults and to users' bugs alike, so the rate may be too high. Keep jobs like "
            "yours with --min-nodes, or count lost nodes alone with --ignore FAILED.",
        )
