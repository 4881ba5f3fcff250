"""Goodput simulator and checkpoint-interval planner for large GPU training jobs.

    import goodput
    plan = goodput.plan(gpus=2048, step_time="4s", profile="llama3", stall="30s", restart="10m")
    print(plan)

The names in `__all__` are the public API. Each loads on first use, so importing is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from goodput.version import VERSION

__version__ = VERSION

_HOMES = {
    "Audit": "auditing",
    "Calibration": "formats.calibration",
    "Comparison": "results.comparison",
    "Export": "exporters",
    "Fit": "history",
    "InputError": "errors",
    "Inspection": "checkpoints",
    "Plan": "results.plan",
    "Recorder": "recorder",
    "Report": "reporting.result",
    "RunError": "errors",
    "Scenario": "formats.scenario",
    "Simulation": "results.simulation",
    "Sweep": "results.sweep",
    "audit": "auditing",
    "compare": "planner",
    "export": "exporters",
    "fit": "history",
    "inspect_checkpoint": "checkpoints",
    "load_scenario": "scenarios.loading",
    "plan": "planner",
    "plot": "reporting.plots",
    "report": "reporting.html",
    "simulate": "simulation",
    "sweep": "planner",
}

__all__ = [
    "Audit",
    "Calibration",
    "Comparison",
    "Export",
    "Fit",
    "InputError",
    "Inspection",
    "Plan",
    "Recorder",
    "Report",
    "RunError",
    "Scenario",
    "Simulation",
    "Sweep",
    "audit",
    "compare",
    "export",
    "fit",
    "inspect_checkpoint",
    "load_scenario",
    "plan",
    "plot",
    "report",
    "simulate",
    "sweep",
]

if TYPE_CHECKING:
    from goodput.auditing import Audit, audit
    from goodput.checkpoints import Inspection, inspect_checkpoint
    from goodput.errors import InputError, RunError
    from goodput.exporters import Export, export
    from goodput.formats.calibration import Calibration
    from goodput.formats.scenario import Scenario
    from goodput.history import Fit, fit
    from goodput.planner import compare, plan, sweep
    from goodput.recorder import Recorder
    from goodput.reporting.html import report
    from goodput.reporting.plots import plot
    from goodput.reporting.result import Report
    from goodput.results.comparison import Comparison
    from goodput.results.plan import Plan
    from goodput.results.simulation import Simulation
    from goodput.results.sweep import Sweep
    from goodput.scenarios.loading import load_scenario
    from goodput.simulation import simulate
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'goodput' has no attribute {name!r}")
        return getattr(importlib.import_module(f"goodput.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
