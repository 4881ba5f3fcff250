"""The sidebar: where to start, the few inputs that matter most, and then all the others."""

from goodput.formats.scenario import Scenario

from . import forms, sliders, start


def show(scenario: Scenario) -> None:
    """Every control shows the scenario's own value, however that came to be."""
    start.show(scenario)
    sliders.show(scenario)
    start.show_upload()
    forms.show(scenario)
