"""A run's measured costs as a scenario, with each value marked measured or assumed."""

import statistics
from collections import Counter
from typing import Any

from goodput.auditing.accounting import Books
from goodput.auditing.result import AuditedTier, Spread
from goodput.auditing.windows import NEIGHBOURS, SLOW_BY
from goodput.formats.base import Notice
from goodput.formats.scenario import DEFAULT_TIER_NAME
from goodput.scenarios.bundled import read_profile
from goodput.spelling import counted, exact_duration, exact_share, format_duration

FEW_FAILURES = 10
FALLBACK_PROFILE = "llama3"
_MOST_CAUSES = 20

Data = dict[str, Any]


class Draft:
    """Builds the scenario, and a warning for each thing that the logs did not show."""

    def __init__(self, books: Books, gpus: int | None, gpus_given: bool) -> None:
        self._books, self._gpus = books, gpus
        self._notes: dict[str, str] = {}
        self._assumed: list[str] = []
        self.warnings: list[Notice] = []
        sections = {
            "job": self._job(gpus_given),
            "failures": [self._source() if books.recoveries else self._stand_in_source()],
            "tiers": self._tiers(),
            "recovery": self._recovery(),
            "scheduler": self._scheduler(),
            "data": self._data(),
        }
        given = {key: section for key, section in sections.items() if section}
        self.scenario: Data = {"version": 1, **given, "provenance": self._notes}
        if self._assumed:
            self._warn(
                "not-in-log",
                f"where the logs are silent, the scenario assumes {'; '.join(self._assumed)}. "
                "Correct what you know, in the file or with plan's flags.",
            )

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def _measured(self, path: str, times: Spread, of: str) -> str:
        self._notes[path] = f"measured: mean of {counted(times.count, of)}"
        return _duration(times.mean_s)

    def _assume(self, path: str, what: str, why: str) -> None:
        self._notes[path] = f"assumed: {why}"
        self._assumed.append(what)

    def _job(self, gpus_given: bool) -> Data:
        books, job = self._books, dict[str, Any]()
        if self._gpus:
            job["gpus"] = self._gpus
            self._notes["job.gpus"] = "assumed: given" if gpus_given else "measured: in the logs"
            nodes = max(attempt.nodes or 0 for attempt in books.run.attempts)
            if nodes and not self._gpus % nodes:
                job["gpus_per_node"] = self._gpus // nodes
        job["step_time"] = _duration(max(self._step_time_s(), 1e-4))
        for fact in ("steps", "parameters"):
            if fact in books.run.facts:
                job[fact] = books.run.facts[fact]
                self._notes[f"job.{fact}"] = "measured: in the logs"
        if "steps" not in job:
            self._assume("job.length", "a job of 30 days", "the logs do not give the job's length")
        return job

    def _step_time_s(self) -> float:
        """The mean, unless steps have lastingly changed: a plan is for the steps to come."""
        windows, mean_s = self._books.windows, self._books.step_time.mean_s
        steps, work_s = windows.steps[windows.typical], windows.work_s[windows.typical]
        latest = slice(-max(len(steps) // 10, NEIGHBOURS), None)
        latest_s = float(work_s[latest].sum() / steps[latest].sum())
        if abs(latest_s - mean_s) <= SLOW_BY * mean_s:
            self._notes["job.step_time"] = f"measured: mean of {counted(steps.sum(), 'step')}"
            return mean_s
        basis = f"mean of the last {counted(steps[latest].sum(), 'step')}"
        self._notes["job.step_time"] = f"measured: {basis}"
        self._warn(
            "step-time-changed",
            f"a step took {format_duration(mean_s)} over the whole run and "
            f"{format_duration(latest_s)} lately. The scenario has the {basis}; if steps will "
            "change again, give plan --step-time.",
        )
        return latest_s

    def _source(self) -> Data:
        books = self._books
        count, mtbf_s, (low_s, high_s) = len(books.recoveries), books.mtbf_s, books.mtbf_ci95_s
        assert mtbf_s and high_s
        source: Data = {"mtbf": _duration(mtbf_s)}
        if self._gpus:
            source["gpus"] = self._gpus
        source["rate_ci95"] = [_rounded(mtbf_s / high_s), _rounded(mtbf_s / low_s)]
        seen = f"{counted(count, 'failure')} in {format_duration(books.exposed_s)}"
        self._notes["failures.0"] = f"measured: {seen}"
        if count < FEW_FAILURES:
            self._warn(
                "few-failures",
                f"the logs hold only {seen}, so the MTBF could be {format_duration(low_s)} to "
                f"{format_duration(high_s)} (95% CI) and the best interval is uncertain too. Audit "
                "a longer run, or learn the rate from the cluster's history with `goodput fit`.",
            )
        if causes := self._causes():
            source["causes"] = causes
        return source

    def _causes(self) -> list[Data]:
        """The mix, where the logs give scopes or rollbacks. Names alone change no plan."""
        books = self._books
        endings = [attempt.after for attempt in books.recoveries if attempt.after]
        if len(books.tiers) > 1 and not all(ending.scope for ending in endings):
            self._assumed.append("that a failure of unknown scope costs a node")
        if not any(ending.scope or ending.rollback_steps for ending in endings):
            return []
        named = {cause for cause, _ in Counter(e.cause for e in endings).most_common(_MOST_CAUSES)}
        groups: dict[tuple[str, str | None, bool], list[int]] = {}
        for ending in endings:
            name = ending.cause if ending.cause and ending.cause in named else "other"
            key = (name, ending.scope, bool(ending.rollback_steps))
            groups.setdefault(key, []).append(ending.rollback_steps)
        return [
            {"name": name, "weight": len(steps)}
            | ({"scope": scope} if scope else {})
            | ({"rollback": round(statistics.fmean(steps))} if rolls_back else {})
            for (name, scope, rolls_back), steps in groups.items()
        ]

    def _stand_in_source(self) -> Data:
        """A published rate, unless the job's size is unknown or the logs rule that rate out."""
        exposed_s, low_s = self._books.exposed_s, self._books.mtbf_ci95_s[0]
        published = read_profile(FALLBACK_PROFILE).source
        assert published.mtbf_s and published.gpus
        mtbf_s = published.mtbf_s * published.gpus / self._gpus if self._gpus else 0.0
        if mtbf_s >= low_s:
            source = {"profile": FALLBACK_PROFILE}
            choice = f"Llama 3's published rate, an MTBF of {format_duration(mtbf_s)} at this size"
        else:
            source = {"mtbf": _duration(exposed_s)}
            choice = f"an MTBF of {format_duration(exposed_s)}, as if it had failed at the end"
        self._notes["failures.0"] = f"assumed: no failure in the logs, so {choice}"
        size = "" if self._gpus else " With --gpus it takes a published rate."
        self._warn(
            "no-failures",
            f"the logs show no failure in {format_duration(exposed_s)}, which says only that the "
            f"MTBF is above {format_duration(low_s)}. The scenario assumes {choice}, and a plan's "
            f"interval rests on that.{size} Learn your own rate with `goodput fit`.",
        )
        return source

    def _tiers(self) -> list[Data]:
        tiers = [tier for tier in self._books.tiers if tier.stall]
        if not tiers:
            self._warn(
                "no-saves",
                "the logs time no save, so the scenario has no cost for one. Give plan --stall, "
                "or --calibration with a file from `goodput calibrate`.",
            )
            entry: Data = {"name": DEFAULT_TIER_NAME}
            if interval := self._books.run.facts.get("interval_steps"):
                entry["interval_steps"] = interval
            if load := self._books.loads(None):
                entry["load"] = self._measured(f"tiers.{DEFAULT_TIER_NAME}.load", load, "load")
            return [entry]
        entries: list[Data] = []
        for tier in tiers:
            entries.append(self._tier(tier, entries, is_last=tier is tiers[-1]))
        return entries

    def _tier(self, tier: AuditedTier, earlier: list[Data], is_last: bool) -> Data:
        assert tier.stall
        path, its = f"tiers.{tier.name}", f" for {tier.name}" if earlier or not is_last else ""
        entry: Data = {"name": tier.name}
        if tier.survives or not is_last:
            entry["survives"] = tier.survives or "process"
        if not (tier.survives or is_last):
            what = f"that {tier.name} survives only a process's failure"
            self._assume(f"{path}.survives", what, "not in the logs")
        if tier.interval_steps:
            before = earlier[-1].get("interval_steps", 1) if earlier else 1
            entry["interval_steps"] = max(round(tier.interval_steps / before), 1) * before
            if entry["interval_steps"] != tier.interval_steps:
                what = f"an interval of {entry['interval_steps']:,} steps{its}"
                self._assume(f"{path}.interval_steps", what, "a multiple of the tier before")
        if tier.persist and any(other["name"] == tier.drains_from for other in earlier):
            entry["from"] = tier.drains_from
        else:
            entry["stall"] = self._measured(f"{path}.stall", tier.stall, "save")
        if tier.persist:
            entry["persist"] = self._measured(f"{path}.persist", tier.persist, "write")
            entry["slowdown"] = exact_share(round(tier.slowdown or 0.0, 4))
            self._notes[f"{path}.slowdown"] = "measured: steps during writes against the rest"
            if tier.slowdown is None:
                why = "no undisturbed steps to compare with"
                self._assume(f"{path}.slowdown", f"no slowdown{its}", why)
        elif tier.background:
            what = f"that the background write{its} takes no time, which flatters short intervals"
            self._assume(f"{path}.persist", what, "the logs do not give the ends of writes")
        if tier.load:
            entry["load"] = self._measured(f"{path}.load", tier.load, "load")
        else:
            write_s = tier.stall.mean_s + (tier.persist.mean_s if tier.persist else 0.0)
            entry["load"] = _duration(write_s)
            what = f"that a load{its} takes as long as a write"
            self._assume(f"{path}.load", what, "no load in the logs, so as long as a write")
        return entry

    def _recovery(self) -> Data:
        books, recovery = self._books, dict[str, Any]()
        if books.detect:
            recovery["detect"] = self._measured("recovery.detect", books.detect, "failure")
            if any(attempt.spent_s["downtime"] for attempt in books.recoveries):
                self._notes["recovery.detect"] += ", unexplained downtime included"
        else:
            self._assumed.append("that a failure is noticed at once")
        startup_s = books.run.startup.spent_s["restart"]
        if books.restart:
            recovery["restart"] = self._measured("recovery.restart", books.restart, "restart")
        elif startup_s > 0:
            recovery["restart"] = _duration(startup_s)
            what = "that a restart takes as long as the first start-up"
            self._assume("recovery.restart", what, "as long as the first start-up")
        elif books.detect:
            recovery["restart"] = "0s"
            self._notes["recovery.restart"] = "assumed: the logs do not tell it from detect"
        else:
            self._assumed.append("that a restart takes no time")
        left_out = [line for line in ("node_wait", "shrunk", "notice") if books.ledger_s[line] > 0]
        if left_out:
            self._assumed.append(f"none of the run's {', '.join(left_out)} time")
        return recovery

    def _scheduler(self) -> Data:
        attempts = self._books.run.attempts
        lengths_s = [
            a.ending.time_s - a.start_s
            for a in attempts
            if a.ending and a.ending.cause == "time limit" and a.start_s is not None
        ]
        if not lengths_s or max(lengths_s) <= 0:
            return {}
        scheduler = {"time_limit": _duration(max(lengths_s))}
        self._notes["scheduler.time_limit"] = "measured: the longest run that met the limit"
        waits_s = [
            a.spent_s["queue"]
            for a in attempts
            if a.after and a.after.cause == "time limit" and a.start_s and not a.follows_gap
        ]
        if waits_s:
            scheduler["queue"] = _duration(statistics.fmean(waits_s))
            self._notes["scheduler.queue"] = f"measured: mean of {counted(len(waits_s), 'wait')}"
        return scheduler

    def _data(self) -> Data:
        books, data = self._books, dict[str, Any]()
        if stall_s := books.ledger_s["data_stall"]:
            share = stall_s / (stall_s + float(books.windows.work_s.sum()))
            data["stall_share"] = exact_share(min(round(share, 4), 0.99))
            self._notes["data.stall_share"] = "measured: recorded waits for input"
        resumed = [a for a in books.run.attempts if a.to_step is not None and a.from_step]
        if seconds := sum(attempt.spent_s["fast_forward"] for attempt in resumed):
            steps = sum(a.from_step or 0 for a in resumed if a.spent_s["fast_forward"])
            data["fast_forward"] = _duration(seconds / steps)
            self._notes["data.fast_forward"] = "measured: recorded pauses, per step resumed from"
        return data


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")


def _duration(seconds: float) -> str:
    return exact_duration(_rounded(seconds) if seconds >= 1e-9 else 0.0)
