"""Learning from a cluster's records. pandas and SciPy load only once a history is read."""

from collections.abc import Sequence

from goodput.files.text import Readable
from goodput.formats.trace import Trace
from goodput.history.options import DEFAULT_MERGE, Moment, Options
from goodput.history.result import Fit

__all__ = ["Fit", "fit", "read_trace"]


def fit(
    history: Readable | Sequence[Readable],
    *,
    nodes: int | str | None = None,
    merge: object = DEFAULT_MERGE,
    count: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    since: Moment | None = None,
    until: Moment | None = None,
    date_order: str | None = None,
    min_nodes: int | str | None = None,
    job_nodes: int | str | None = None,
) -> Fit:
    """Fit the failures in one or more files of one format. The keywords are the command's flags."""
    options = Options.parse(
        nodes=nodes,
        merge=merge,
        count=count,
        ignore=ignore,
        since=since,
        until=until,
        date_order=date_order,
        min_nodes=min_nodes,
        job_nodes=job_nodes,
    )
    from goodput.history.fitting import fit_history
    from goodput.history.readers.detection import read_history

    return fit_history(read_history(history, options), options)


def read_trace(
    file: Readable | Sequence[Readable],
    *,
    nodes: int | str | None = None,
    count: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    since: Moment | None = None,
    until: Moment | None = None,
    date_order: str | None = None,
) -> Trace:
    """The records of a history that count as failures, ready to replay."""
    options = Options.parse(
        nodes=nodes,
        merge="0s",
        count=count,
        ignore=ignore,
        since=since,
        until=until,
        date_order=date_order,
    )
    from goodput.history.readers.detection import read_history
    from goodput.history.replay import trace_of

    return trace_of(read_history(file, options), options)
