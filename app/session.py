"""One visitor's scenario: how it opens, changes, goes back, and travels in the address."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from goodput.errors import InputError
from goodput.files.text import Upload
from goodput.formats.scenario import Scenario
from goodput.planner.variations import resized
from goodput.scenarios.bundled import preset_names
from goodput.scenarios.loading import changed, load_scenario
from goodput.system.system import System
from goodput.system.today import todays_choices

from . import link, markup

DEFAULT_PRESET = "llama3-405b"
_CHANGED = " (changed)"
_MOST_UNDONE = 50

opening: Scenario | None = None
"""What the command line gave, for a visitor whose address holds no scenario."""


@dataclass
class Session:
    """What lasts from one run of the page to the next."""

    scenario: Scenario
    sized: Scenario
    """The last scenario whose spares and replicas were given, not scaled and rounded."""
    earlier: list[Scenario] = field(default_factory=list)
    pinned: Scenario | None = None
    problems: dict[str, str] = field(default_factory=dict)
    """Why a change was refused, by the place on the page that asked for it."""
    uploads: dict[str, list[Upload]] = field(default_factory=dict)
    keys: dict[str, int] = field(default_factory=dict)
    """How many keys each control has had."""

    def open(self, scenario: Scenario) -> None:
        """Put another scenario on the page."""
        if scenario != self.scenario:
            self.earlier = [*self.earlier[-_MOST_UNDONE:], self.scenario]
        if _sizes(scenario) != _sizes(self.scenario):
            self.sized = scenario
        self.scenario = scenario
        self.problems.clear()

    def change(self, settings: Mapping[str, Any]) -> None:
        """Set fields by dotted path. A change that leaves no possible job raises `InputError`."""
        scenario, name = changed(self.scenario, settings), self.scenario.name
        todays_choices(System(scenario))
        # A name such as "405B on 16,384 H100s" may no longer be true.
        if name and name == scenario.name and scenario != self.scenario:
            marked = name.removesuffix(_CHANGED)[: 200 - len(_CHANGED)] + _CHANGED
            scenario = scenario.model_copy(update={"name": marked})
        self.open(scenario)

    def resize(self, gpus: int) -> None:
        """Move to another number of GPUs. Rounding does not build up from one move to the next."""
        if not (self.scenario.job.gpus and self.sized.job.gpus):
            self.change({"job.gpus": gpus})
            return
        sized = self.sized
        shares = {p: v for p, v in resized(sized, gpus).items() if not p.startswith("failures")}
        self.change(resized(self.scenario, gpus) | shares)
        self.sized = sized

    def undo(self) -> None:
        """Go back by one change."""
        if earlier := self.earlier:
            self.open(earlier[-1])
            self.earlier = earlier[:-1]

    def pin(self) -> None:
        """Keep this scenario to compare others with."""
        self.pinned = self.scenario


def current() -> Session:
    """This visitor's session. A new one starts from the address."""
    if "session" not in st.session_state:
        scenario, problems = opening or preset(DEFAULT_PRESET), {}
        try:
            if "scenario" in st.query_params:
                scenario = link.decode(st.query_params["scenario"])
            elif "preset" in st.query_params:
                scenario = load_scenario(preset=st.query_params["preset"] or DEFAULT_PRESET)
        except InputError as error:
            problems["link"] = f"This is not the link's scenario, which could not be read: {error}"
        st.session_state["session"] = Session(scenario, scenario, problems=problems)
    found: Session = st.session_state["session"]
    return found


def write_address(view: str) -> bool:
    """Put the scenario and the view in the address. False if the scenario is too large."""
    scenario = current().scenario
    name = preset_name(scenario)
    key, text = ("preset", name) if name else ("scenario", link.encode(scenario))
    wanted = {"view": view} | ({key: text} if text else {})
    if st.query_params.to_dict() != wanted:
        st.query_params.from_dict(wanted)
    return text is not None


def key_showing(name: str, value: str | None) -> str:
    """The key for a control that must show `value`.

    One whose value changed by other means gets a new key. Otherwise a browser that has yet to hear
    of the change would send the old value back, and that would be taken for the visitor's wish.
    """
    keys = current().keys
    key = f"{name}@{keys.get(name, 0)}"
    if key not in st.session_state or st.session_state[key] != value:
        keys[name] = keys.get(name, 0) + 1
        key = f"{name}@{keys[name]}"
        st.session_state[key] = value
    return key


def is_replaced(key: str) -> bool:
    """Whether a control has a newer key. Streamlit may still call back for the old one."""
    name, _, number = key.partition("@")
    return int(number) != current().keys[name]


@contextmanager
def attempt(place: str) -> Iterator[Session]:
    """For a control's callback: bad input changes nothing, and `show_problem(place)` says why."""
    session = current()
    session.problems.clear()
    try:
        yield session
    except InputError as error:
        session.problems[place] = str(error)


def show_problem(place: str) -> None:
    """Say why the last change from this place was refused, if it was."""
    if problem := current().problems.get(place):
        markup.error(problem)


@functools.cache
def preset(name: str) -> Scenario:
    """A bundled scenario."""
    return load_scenario(preset=name)


def preset_name(scenario: Scenario) -> str | None:
    """The preset that `scenario` is, unchanged."""
    return next((name for name in preset_names() if preset(name) == scenario), None)


def _sizes(scenario: Scenario) -> object:
    return scenario.job.gpus, scenario.job.replica_gpus, scenario.recovery.spares, scenario.elastic
