"""The few inputs that matter most, on logarithmic sliders or typed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import streamlit as st

from goodput.errors import InputError, located
from goodput.formats.scenario import Scenario
from goodput.planner.variations import failure_rate_times
from goodput.quantities import DAY_S, HOUR_S, YEAR_S, parse_count, parse_duration
from goodput.spelling import exact_duration, format_duration
from goodput.system.system import System

from .. import ladders, session

_UNSET = "not set"


@dataclass(frozen=True)
class Slider:
    """One quantity of the scenario."""

    key: str
    label: str
    meaning: str
    value: float | None
    stops: Sequence[float]
    move: Callable[[float], None]
    spell: Callable[[float], str] = format_duration
    parse: Callable[[object], float] = parse_duration


def show(scenario: Scenario) -> None:
    """A value between two stops gets a stop of its own."""
    for slider in _sliders(scenario):
        shown = _UNSET if slider.value is None else slider.spell(slider.value)
        exact = st.session_state.get("exact")
        key = session.key_showing(f"{slider.key}-exact" if exact else slider.key, shown)
        args = (slider, key)
        if exact:
            st.text_input(slider.label, key=key, help=slider.meaning, on_change=_move, args=args)
        else:
            values = sorted({*slider.stops, *([] if slider.value is None else [slider.value])})
            stops = [_UNSET] * (slider.value is None) + list(map(slider.spell, values))
            st.select_slider(
                slider.label,
                list(dict.fromkeys(stops)),
                key=key,
                help=slider.meaning,
                on_change=_move,
                args=args,
            )
        session.show_problem(slider.key)


def _move(slider: Slider, key: str) -> None:
    if session.is_replaced(key) or (text := st.session_state[key]) == _UNSET:
        return
    with session.attempt(slider.key):
        with located(slider.label):
            value = slider.parse(text)
        slider.move(value)


def _sliders(scenario: Scenario) -> Iterator[Slider]:
    job, recovery, last = scenario.job, scenario.recovery, len(scenario.tiers) - 1
    tier, which = scenario.tiers[last], " (last tier)" if last else ""
    yield Slider(
        "gpus",
        "GPUs",
        "The failure rate and the spares grow with the job. The step time stays.",
        job.gpus,
        ladders.GPUS,
        _resize,
        spell=lambda gpus: f"{gpus:,}",
        parse=parse_count,
    )
    yield Slider(
        "mtbf",
        "Time between failures (MTBF)",
        "Of the whole job. It scales every failure source alike.",
        _mtbf_s(scenario),
        ladders.durations_s(600, YEAR_S),
        _set_mtbf,
    )
    if tier.stall_s is not None:
        meaning, stops = "Training stops this long at each save.", ladders.durations_s(0.1, 1800)
        move = _setter(f"tiers.{last}.stall")
        yield Slider("stall", f"Save stall{which}", meaning, tier.stall_s, stops, move)
    yield Slider(
        "restart",
        "Restart",
        "From noticing a failure until the job can load. A source may have its own.",
        recovery.restart_s,
        [0, *ladders.durations_s(10, 4 * HOUR_S)],
        _setter("recovery.restart"),
    )
    yield Slider(
        "interval",
        f"Today's interval{which}",
        "What the gain is measured from.",
        tier.interval_steps * job.step_time_s if tier.interval_steps else tier.interval_s,
        ladders.durations_s(30, DAY_S),
        _setter(f"tiers.{last}.interval"),
    )
    meaning, stops = "One optimizer step, undisturbed.", ladders.durations_s(0.1, 180)
    yield Slider("step", "Step time", meaning, job.step_time_s, stops, _setter("job.step_time"))


def _setter(path: str) -> Callable[[float], None]:
    return lambda seconds: session.current().change({path: exact_duration(seconds)})


def _resize(gpus: float) -> None:
    if gpus < 1:
        raise InputError("a job cannot have 0 GPUs. Give 1 or more.")
    session.current().resize(int(gpus))


def _mtbf_s(scenario: Scenario) -> float | None:
    with suppress(InputError):  # The answer says what is wrong.
        return System(scenario, lenient=True).hazards.mtbf_s
    return None


def _set_mtbf(wanted_s: float) -> None:
    state = session.current()
    if wanted_s <= 0:
        raise InputError("an MTBF cannot be 0. Give a time such as 3h.")
    if now_s := _mtbf_s(state.scenario):
        state.change(failure_rate_times(state.scenario, now_s / wanted_s))
    else:
        source = {"mtbf": exact_duration(wanted_s)}
        state.change({f"failures.{len(state.scenario.failures)}": source})
