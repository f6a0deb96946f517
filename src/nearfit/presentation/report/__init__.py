"""A comparison as one self-contained HTML page."""

from nearfit.presentation.report.page import write_report

__all__ = ["write_report"]
