"""A plan counts on a save before each planned stop and on each notice. Says how to get one."""

import math

from goodput.exporters.framework import Framework
from goodput.exporters.schedule import Schedule
from goodput.exporters.section import Section
from goodput.formats.base import Notice
from goodput.quantities import MINUTE_S
from goodput.spelling import format_duration

_SLACK_S = 2 * MINUTE_S
"""For what runs in the allocation before the trainer starts its own clock."""


def stop_warnings(framework: Framework, section: Section, schedule: Schedule) -> list[Notice]:
    """One warning for a time limit and one for preemption notices, where the plan has them."""
    scenario, tier = schedule.plan.scenario, schedule.durable
    # The step under way, a write that may be in flight, and then the last save itself.
    save_s = scenario.job.step_time_s + tier.stall_s + 2 * tier.persist_s
    warnings = []
    if limit_s := scenario.scheduler.time_limit_s:
        lead_s = math.ceil((save_s + _SLACK_S) / MINUTE_S) * 60
        minutes = max(1, int((limit_s - lead_s) // MINUTE_S))
        clock = f"{minutes // 1440:02}:{minutes // 60 % 24:02}:{minutes % 60:02}:00"
        how = (framework.before_limit or "").format(minutes=minutes, clock=clock, lead_s=lead_s)
        cannot = (
            f"{framework.title} has no setting for that, so each limit loses the work since the "
            "last save and goodput will be lower than planned."
        )
        message = f"the plan counts on a save before each {format_duration(limit_s)} time limit."
        today = section.known_count(framework.limit_minutes) if framework.limit_minutes else None
        if not today or today > minutes:
            warnings.append(Notice(code="save-before-limit", message=f"{message} {how or cannot}"))
    notices = [source.notice_s for source in scenario.failures if source.notice_s]
    if notices and not (framework.signal_switch and section.flag(framework.signal_switch)):
        cannot = (
            f"{framework.title} does not save on a signal, so goodput will be lower than planned. "
            "Remove notice from the scenario and plan again."
        )
        message = (
            f"the plan counts on a save within the {format_duration(min(notices))} notice of a "
            f"preemption. {framework.on_signal or cannot}"
        )
        warnings.append(Notice(code="save-on-notice", message=message))
    return warnings
