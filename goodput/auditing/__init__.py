"""The goodput that a real run had, from its logs."""

from goodput.auditing.auditor import audit
from goodput.auditing.result import Audit
from goodput.auditing.simulated import write_event_log

__all__ = ["Audit", "audit", "write_event_log"]
