"""nanotron, which rejects unknown keys and has only an interval."""

from dataclasses import replace

from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework
from goodput.exporters.schedule import Rules
from goodput.exporters.section import Section

_EVAL = "eval_interval"


class Nanotron(Framework):
    name = "nanotron"
    title = "nanotron"
    marks = ("checkpoints.checkpoints_path", "data_stages")
    root = ("checkpoints",)
    interval = "checkpoint_interval"
    folder = "checkpoints_path"

    def rules(self, draft: Draft) -> Rules:
        every = _evaluation(draft).count(_EVAL)
        rule = f"lighteval.{_EVAL} {every} must be a multiple of the interval"
        return replace(super().rules(draft), divides=max(0, every or 0), rounding=rule)

    def write_interval(self, draft: Draft, steps: int) -> None:
        super().write_interval(draft, steps)
        draft.align(_evaluation(draft), _EVAL, steps)
        if not draft.blank and not draft.section.text("resume_checkpoint_path"):
            draft.warn(
                "no-resume",
                "a restart begins at step 0. Set resume_checkpoint_path to checkpoints_path.",
            )


def _evaluation(draft: Draft) -> Section:
    return Section(draft.section.config, ("lighteval",))
