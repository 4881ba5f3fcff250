"""An Excel workbook's sheets as CSV, so that they are read like any other table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import IO

import openpyxl

from goodput.errors import InputError
from goodput.history.readers.stream import check_rows
from goodput.spelling import format_size

MAX_UNPACKED_BYTES = 200_000_000


def sheets_as_csv(stream: IO[bytes]) -> Iterator[str]:
    """Each sheet in turn, with formulas as their last computed values."""
    too_large = InputError(
        f"the workbook unpacks to over {format_size(MAX_UNPACKED_BYTES)}, the limit. "
        "Save the sheet as CSV."
    )
    content = io.BytesIO(stream.read(MAX_UNPACKED_BYTES + 1))
    try:
        if len(content.getbuffer()) > MAX_UNPACKED_BYTES:
            raise too_large
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_UNPACKED_BYTES:
            raise too_large
        with warnings.catch_warnings(action="ignore"):  # About styles, which we do not read.
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write wrong ones, which would cut rows off.
            out = io.StringIO()
            writer = csv.writer(out, lineterminator="\n")
            for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
                check_rows(number)
                writer.writerow(
                    f"{cell.total_seconds()}s" if isinstance(cell, timedelta) else cell
                    for cell in row
                )
                if out.tell() > MAX_UNPACKED_BYTES:
                    raise too_large
            yield out.getvalue()
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(
            f"this is a zip file but not a readable .xlsx workbook ({type(error).__name__}). "
            "Unpack it, or save the sheet as CSV."
        ) from None
