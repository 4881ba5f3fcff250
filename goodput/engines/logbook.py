"""Noting down what the SimPy engine does, to make a timeline of it."""

from collections.abc import Sequence

from goodput.engines import state
from goodput.engines.setup import Kind, Setup
from goodput.engines.timeline import Event, EventKind, Span, Timeline
from goodput.failures.events import Floats
from goodput.formats.fields import SCOPES
from goodput.ledger import LINES

_LINE_NAMES = tuple(LINES)


class Logbook:
    """The spans and events of one run so far."""

    def __init__(self, setup: Setup, tier_names: Sequence[str]) -> None:
        self.setup, self.tier_names = setup, tier_names
        self.spans: list[Span] = []
        self.events: list[Event] = []

    def trained(
        self, start_s: float, end_s: float, from_step: float, run: state.Run, slowdown: float
    ) -> None:
        """A stretch of training at even speed."""
        if end_s > start_s:
            steps = (float(from_step), float(run.position))
            self.spans.append(
                Span("train", start_s, end_s, *steps, None, slowdown, run.active_nodes)
            )

    def spent(
        self, line: int, start_s: float, end_s: float, run: state.Run, tier: int | None
    ) -> None:
        """Time on one ledger line."""
        if end_s > start_s:
            step, name = float(run.position), self._name(tier)
            self.spans.append(
                Span(_LINE_NAMES[line], start_s, end_s, step, step, name, nodes=run.active_nodes)
            )

    def event(self, time_s: float, kind: EventKind, step: float, tier: int | None = None) -> None:
        """Something that the job did."""
        self.events.append(Event(time_s, kind, float(step), self._name(tier)))

    def struck(
        self, time_s: float, kind: Kind, step: float, fallback: float | None, rolled_back: float
    ) -> None:
        """Something that the cluster did to it."""
        name: EventKind = "planned_stop" if kind.planned else "failure"
        self.events.append(
            Event(
                time_s,
                "warning" if kind.notice_s else name,
                float(step),
                cause=self.setup.causes[kind.cause],
                scope=SCOPES[kind.scope],
                fallback_step=fallback,
                rollback_steps=float(rolled_back),
            )
        )

    def timeline(self, row: Floats) -> Timeline:
        """The finished timeline, given the run's row of results."""
        job = self.setup.job
        return Timeline(
            spans=tuple(self.spans),
            events=tuple(sorted(self.events, key=lambda event: event.time_s)),
            ledger_s=dict(zip(LINES, row.tolist(), strict=False)),
            wall_s=float(row[state.WALL]),
            finished=bool(row[state.FINISHED]),
            step_time_s=job.step_s,
            nodes=job.nodes,
            data_stall=job.data_stall,
        )

    def _name(self, tier: int | None) -> str | None:
        return None if tier is None else self.tier_names[tier]
