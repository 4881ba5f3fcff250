"""`plot`: a plan's ETTR curve or a sweep, as a matplotlib figure."""

import os

from matplotlib.figure import Figure

from goodput.errors import InputError
from goodput.files.pictures import write_picture
from goodput.formats.plan import PlanFile
from goodput.reporting.curve_chart import curve_figure
from goodput.reporting.sweep_chart import sweep_figure
from goodput.results.sweep import Sweep


def plot(result: PlanFile | Sweep, path: str | os.PathLike[str] | None = None) -> Figure:
    """Draw a plan's ETTR curve or a sweep, and write it if `path` (.png, .svg, .pdf) is given."""
    if not isinstance(result, PlanFile | Sweep):
        raise InputError(f"cannot plot a {type(result).__name__}. Give a plan or a sweep.")
    figure = curve_figure(result) if isinstance(result, PlanFile) else sweep_figure(result)
    if path is not None:
        write_picture(path, figure)
    return figure
