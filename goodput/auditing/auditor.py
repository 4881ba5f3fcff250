"""`audit`: read the logs, follow the job, and close the books."""

from collections.abc import Iterable, Iterator

from goodput.auditing.accounting import Books, close_books
from goodput.auditing.events import Reading
from goodput.auditing.logs import Logs, Progress
from goodput.auditing.patterns import Matcher
from goodput.auditing.result import UNEXPLAINED, Audit, AuditedLog
from goodput.auditing.scenario import Draft
from goodput.auditing.stamps import find_zone
from goodput.auditing.tracker import Tracker
from goodput.auditing.windows import TAIL
from goodput.errors import InputError, located
from goodput.files.text import Readable
from goodput.formats.base import Notice
from goodput.formats.scenario import MAX_GPUS
from goodput.history.inputs import several
from goodput.quantities import parse_count
from goodput.spelling import counted, format_duration

FEW_REPORTS = 5
MUCH_UNEXPLAINED = 0.05
_MOST_NAMES = 3


def audit(
    logs: Readable | Iterable[Readable],
    *,
    patterns: Readable | Iterable[Readable] = (),
    timezone: str | None = None,
    gpus: int | str | None = None,
    on_progress: Progress | None = None,
) -> Audit:
    """Measure one job's goodput and costs from its logs, which may come in any order.

    `patterns` are files of log patterns, tried before the bundled ones. `timezone` is that of
    stamps that name none (default UTC). `gpus` gives the job's size where the logs do not.
    """
    with located("--timezone"):
        zone = find_zone(timezone)
    with located("--gpus"):
        given_gpus = None if gpus is None else parse_count(gpus)
        if given_gpus is not None and not 1 <= given_gpus <= MAX_GPUS:
            raise InputError(f"{given_gpus:,} is not a number of GPUs. Give 1 to {MAX_GPUS:,}.")
    files = Logs(several(logs), Matcher(several(patterns)), zone, on_progress)
    run = Tracker()
    for event in files:
        run.take(event)
    run.close()
    _check_auditable(run, files.readings)

    books = close_books(run)
    size = given_gpus or max(a.gpus or 0 for a in run.attempts if a.to_step is not None) or None
    draft = Draft(books, size, gpus_given=bool(given_gpus))
    return Audit(
        goodput=books.ledger_s["productive"] / books.wall_s,
        wall_s=books.wall_s,
        ledger_s=books.ledger_s,
        unexplained_s=books.unexplained_s,
        startup_s=sum(run.startup.spent_s.values()),
        steps=books.steps,
        lost_steps=books.lost_steps,
        failures=len(books.recoveries),
        planned_stops=sum(bool(a.ending and a.ending.kind == "stop") for a in run.attempts),
        mtbf_s=books.mtbf_s,
        mtbf_ci95_s=books.mtbf_ci95_s,
        gpus=size,
        step_time=books.step_time,
        tiers=books.tiers,
        detect=books.detect,
        restart=books.restart,
        attempts=books.attempts(),
        logs=tuple(
            AuditedLog(name=r.name, format=r.format or None, lines=r.lines, events=r.events)
            for r in files.readings
        ),
        scenario=draft.scenario,
        warnings=(*_on_files(files.readings, timezone), *_on_run(books), *draft.warnings),
    )


def _names(readings: list[Reading]) -> str:
    more = f" and {len(readings) - _MOST_NAMES:,} more" if len(readings) > _MOST_NAMES else ""
    return ", ".join(reading.name for reading in readings[:_MOST_NAMES]) + more


def _check_auditable(run: Tracker, readings: list[Reading]) -> None:
    if not any(reading.format for reading in readings):
        if not any(reading.lines for reading in readings):
            raise InputError(f"{_names(readings)}: there is nothing in it. Check the path.")
        hint = next((reading.hint for reading in readings if reading.hint), None) or (
            "Audit reads the output of Megatron-LM (its last rank prints the steps) and of "
            "torchtitan, and the recorder's event log. For another format, give --patterns."
        )
        raise InputError(f"{_names(readings)}: no line reports a training step. {hint}")
    rows = run.windows.rows
    timed = any(kind != TAIL and s > 0 for kind, s in zip(rows[1::6], rows[4::6], strict=True))
    used = [reading for reading in readings if reading.events]
    restarted = any(attempt.to_step is not None for attempt in run.attempts[1:])
    untimed = [reading for reading in used if not reading.has_clock]
    if untimed and (len(used) > 1 or restarted or not timed):
        raise InputError(
            f"{_names(untimed)}: no line has a date and time like 2026-01-31 23:59:59, so the time "
            f"between {'runs' if timed else 'steps'} is unknown. Give each run's whole output, "
            "with its start-up lines. A date that does not begin with the year is not read."
        )
    if not timed:
        raise InputError(
            f"{_names(readings)}: no step can be timed. That takes two step lines with their "
            "times, or one after the start of training. Give more of the log."
        )


def _on_files(readings: list[Reading], timezone: str | None) -> Iterator[Notice]:
    yield from {n.code: n for r in reversed(readings) for n in r.warnings.values()}.values()
    if unused := [reading for reading in readings if not reading.events]:
        yield Notice(
            code="unused-log",
            message=f"{_names(unused)}: no line has both a known form and a time, so it was left "
            "out. If it holds steps or saves of this run, give --patterns.",
        )
    used = [reading for reading in readings if reading.events]
    if timezone is None and len({reading.zoneless for reading in used}) > 1:
        yield Notice(
            code="time-zone",
            message="some logs give local time and others universal time. Local time was read as "
            "UTC; if it is not, the order of events is wrong: give --timezone.",
        )


def _on_run(books: Books) -> Iterator[Notice]:
    attempts = books.run.attempts
    if gaps := [attempt for attempt in attempts if attempt.follows_gap]:
        yield Notice(
            code="missing-log",
            message=f"the job resumed from step {gaps[0].from_step:,}, which no log before it "
            "reaches. The steps in between are not counted and their time is unexplained, so the "
            "goodput is too low. Give every log; Slurm overwrites a requeued job's output unless "
            "it has --open-mode=append.",
        )
    trained = [attempt for attempt in attempts if attempt.to_step is not None]
    if any(a.after and a.after.kind == "finish" for a in trained) or (
        len(trained) > 1 and books.run.saves.tiers and _starts_over(books)
    ):
        yield Notice(
            code="several-jobs",
            message="training finished and began again, or went back to step 0 after saving. All "
            "was read as one job, so what was done again counts as lost. If these are different "
            "jobs, audit them one by one.",
        )
    sizes = sorted({attempt.gpus for attempt in trained if attempt.gpus})
    if sizes[1:] and not books.ledger_s["shrunk"]:
        yield Notice(
            code="size-changed",
            message=f"the job ran on {sizes[0]:,} to {sizes[-1]:,} GPUs, and its step time, saves "
            "and MTBF mix those sizes. To plan for one size, audit its logs alone.",
        )
    if silent := sum(not a.after.recorded for a in books.recoveries if a.after):
        yield Notice(
            code="unrecorded-failures",
            message=f"{counted(silent, 'run')} ended with no word of why, which counts as a "
            "failure. If you stopped them yourself, the MTBF is too short: change it in the "
            "scenario.",
        )
    if (share := books.ledger_s["unexplained"] / books.wall_s) > MUCH_UNEXPLAINED:
        kind = max(UNEXPLAINED, key=books.unexplained_s.__getitem__)
        fate = (
            "The scenario counts the downtime after failures as detect."
            if kind == "downtime"
            else "The scenario leaves it out, so a plan's goodput will be higher than this."
        )
        yield Notice(
            code="unexplained-time",
            message=f"{share:.0%} of the wall time is unexplained, most of it {kind} "
            f"({UNEXPLAINED[kind]}). {fate} An event log from goodput.recorder explains more.",
        )
    if (reports := int((books.windows.kind != TAIL).sum())) < FEW_REPORTS:
        yield Notice(
            code="short-log",
            message=f"the logs cover {format_duration(books.wall_s)} and "
            f"{counted(reports, 'report')} of steps, so the goodput says little about the run. "
            "Give more of the log.",
        )


def _starts_over(books: Books) -> bool:
    """Whether a run began at step 0 although a durable copy was there."""
    tiers = books.tiers
    interval = tiers[-1].interval_steps if tiers else None
    reached = 0
    for attempt in books.run.attempts:
        if attempt.to_step is not None:
            rolled_back = attempt.after and attempt.after.rollback_steps
            if attempt.from_step == 0 and interval and reached > 2 * interval and not rolled_back:
                return True
            reached = attempt.to_step
    return False
