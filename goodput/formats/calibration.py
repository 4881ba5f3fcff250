"""A calibration: measured costs of real saves and restores."""

from goodput.formats.base import Document


class Calibration(Document):
    """What `goodput calibrate` measured."""

    KIND = "calibration"
