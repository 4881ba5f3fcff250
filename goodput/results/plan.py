"""A plan, as people read it: the answer, then how sure it is, then its basis."""

from collections.abc import Iterator

from goodput.formats.plan import PlanFile, Route, Sensitivity
from goodput.plaintext import labelled
from goodput.results import wording
from goodput.results.wording import Row, in_one_label, interval_words
from goodput.spelling import counted, format_duration, format_number, format_points, format_size

_LEVERS_SHOWN = 3


class Plan(PlanFile):
    """The recommendation. Print it for the report, and `save` it for `goodput export`."""

    def __repr__(self) -> str:
        intervals = ", ".join(counted(tier.interval_steps, "step") for tier in self.tiers)
        return f"<Plan: save every {intervals}; goodput {self.goodput:.2%}>"

    def __str__(self) -> str:
        parts = (self._answer(), self._confidence(), self._next_steps(), self._basis())
        return "\n\n".join(text for part in parts if (text := labelled(part)))

    @property
    def _named(self) -> bool:
        return len(self.scenario.tiers) > 1

    def _answer(self) -> Iterator[Row]:
        tiers = [wording.tier_words(tier, self._named) for tier in self.tiers]
        tiers += [f"{tier.name} is not worth having: {tier.reason}" for tier in self.unused_tiers]
        yield from in_one_label("Save", tiers)
        goodput = f"{self.goodput:.2%}"
        if self.runs > 1:
            goodput += (
                f" (95% CI {wording.share_range(self.goodput_ci95)}); 9 runs in 10 get "
                f"{wording.share_range(self.goodput_p5_p95, 1)}"
            )
        yield "Goodput", goodput
        if today := self.current:
            gain = format_points(today.goodput_gain)
            if today.goodput_gain_ci95[0] < 0 < today.goodput_gain_ci95[1]:
                gain += ", which is within the noise"
            else:
                gain += wording.saving_words(today.gpu_hours_saved, today.money_saved)
            every = self._intervals(today.interval_steps)
            if any(today.modes.get(tier.name, tier.mode) != tier.mode for tier in self.tiers):
                every += f", {' / '.join(today.modes.values())}"
            yield "Today", f"{today.goodput:.2%} with {every}; the plan gains {gain}"
        failures = counted(self.failures, "failure")
        if self.failure_probability < 0.995:
            failures += f" ({self.failure_probability:.0%} chance of any)"
        if self.skipped_batches:
            failures += f", {format_number(self.skipped_batches)} batches skipped"
        if finish := self.finish:
            when = f"{format_duration(finish.p50_s)} (p50), {format_duration(finish.p95_s)} (p95)"
            if finish.p95_date:
                when = f"{finish.p50_date} (p50, {format_duration(finish.p50_s)})"
                when += f", {finish.p95_date} (p95)"
            yield "Finish", f"{when}; {failures}"
        else:
            yield "Finish", "never, within the cap on wall time"

    def _confidence(self) -> Iterator[Row]:
        ranges = []
        for tier in self.tiers:
            (low, high), step_s = tier.near_best_steps, self.scenario.job.step_time_s
            times = f" ({format_duration(low * step_s)} to {format_duration(high * step_s)})"
            steps = f"{low:,} to {high:,} steps" if low < high else counted(low, "step")
            ranges.append(f"{tier.name} {steps}" if self._named else steps + times * (low < high))
        yield "Near best", f"within 0.1 point: {', '.join(ranges)}"
        cases = list(zip(("halved", "doubled"), self.sensitivity, strict=False))
        cases += zip(
            ("low end of its CI", "high end of its CI"), self.rate_uncertainty, strict=False
        )
        yield from in_one_label("If MTBF", (self._case(words, case) for words, case in cases))
        if self.young_s is not None and self.daly_s is not None and not self.tiers[-1].drains_from:
            text = f"Young {format_duration(self.young_s)}, Daly {format_duration(self.daly_s)}"
            if len(self.tiers) > 1:
                text += f", for {self.tiers[-1].name} alone"
            if self.long_run_goodput is not None:
                text += f"; exact long-run goodput {self.long_run_goodput:.2%}"
            yield "Formulas", text
        yield "Overhead", wording.overhead_words(self.ledger_s)
        if needs := self._needs():
            yield "Needs", needs

    def _next_steps(self) -> Iterator[Row]:
        if target := self.target:
            routes = [_route(route) for route in target.routes]
            if target.reached:
                routes = ["this plan reaches it"]
            elif all(route.required_s is None for route in target.routes):
                routes.insert(0, "no one of these changes reaches it alone")
            yield "Target", f"{100 * target.goodput:.4g}%: {'; '.join(routes)}"
        if spares := self.spares:
            best = next(o for o in spares.options if o.spares == spares.recommended)
            held = self.scenario.recovery.spares
            now = "the plan assumes no limit" if held is None else f"the plan has {held:,}"
            yield (
                "Spares",
                f"{best.spares:,} is best: {best.paid_goodput:.1%} of all nodes paid for ({now})",
            )
        worthwhile = [lever for lever in self.levers if lever.goodput_gain_ci95[0] > 0]
        yield from in_one_label(
            "Fix first",
            (
                f"{format_points(lever.goodput_gain)}"
                f"{wording.saving_words(None, lever.money_saved)}: {lever.description}"
                for lever in worthwhile[:_LEVERS_SHOWN]
            ),
        )

    def _basis(self) -> Iterator[Row]:
        yield from wording.input_rows(self.inputs)
        yield "Basis", f"{counted(self.runs, 'fresh run')}, {self.engine} engine, seed {self.seed}"

    def _intervals(self, steps: dict[str, int]) -> str:
        if len(steps) == 1 and not self._named:
            return interval_words(min(steps.values()), self.scenario.job.step_time_s)
        return f"{' / '.join(f'{count:,}' for count in steps.values())} steps"

    def _case(self, words: str, case: Sensitivity) -> str:
        steps = " / ".join(f"{count:,}" for count in case.best_interval_steps.values())
        text = f"{words} ({format_duration(case.mtbf_s)}): {case.goodput:.1%}"
        if case.spares_run_out:
            return f"{text}, as the spares run out"
        return f"{text}; at best {case.best_goodput:.1%}, with {steps} steps"

    def _needs(self) -> str:
        last, needs = self.tiers[-1], []
        if last.space_bytes and last.write_bytes_per_s:
            where = f" on {last.name}" if self._named else ""
            rate = format_size(last.write_bytes_per_s)
            needs.append(f"{format_size(last.space_bytes)} and {rate}/s{where}")
        if memory_bytes := sum(tier.host_memory_bytes or 0 for tier in self.tiers):
            needs.append(f"{format_size(memory_bytes)} of host memory a node")
        headrooms = [tier.headroom for tier in self.tiers if tier.headroom is not None]
        if headrooms and min(headrooms) < 9.995:
            needs.append(f"writes have {max(min(headrooms), 0):.0%} headroom")
        return "; ".join(needs)


def _route(route: Route) -> str:
    name = "MTBF" if route.input == "mtbf" else route.input
    if route.required_s is None:
        ideal = "no failures" if route.input == "mtbf" else f"no {name}"
        return f"{ideal} at all gives {route.best_goodput:.1%}"
    return f"{name} {format_duration(route.required_s)} (now {format_duration(route.current_s)})"
