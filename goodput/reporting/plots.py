"""`plot`: a result as a matplotlib figure."""

import os

from matplotlib.figure import Figure

from goodput.errors import InputError
from goodput.files.pictures import write_picture
from goodput.formats.calibration import Calibration
from goodput.formats.plan import PlanFile
from goodput.history import Fit
from goodput.reporting.axes import literal
from goodput.reporting.calibration_chart import calibration_figure
from goodput.reporting.curve_chart import curve_figure
from goodput.reporting.sweep_chart import sweep_figure
from goodput.results.sweep import Sweep


def plot(
    result: PlanFile | Sweep | Calibration | Fit, path: str | os.PathLike[str] | None = None
) -> Figure:
    """Draw a plan's ETTR curve, a sweep, a calibration's modes or a fit.

    The figure is also written if `path` (.png, .svg or .pdf) is given.
    """
    if isinstance(result, PlanFile):
        figure = curve_figure(result)
        title = result.scenario.name or "Goodput against the checkpoint interval"
        figure.suptitle(literal(title, 80))
    elif isinstance(result, Sweep):
        figure = sweep_figure(result)
    elif isinstance(result, Calibration):
        figure = calibration_figure(result.measurements)
    elif isinstance(result, Fit):
        from goodput.history.plot import plot as fit_figure

        figure = fit_figure(result)
    else:
        raise InputError(
            f"cannot plot a {type(result).__name__}. Give a plan, a sweep, a calibration or a fit."
        )
    if path is not None:
        write_picture(path, figure)
    return figure
