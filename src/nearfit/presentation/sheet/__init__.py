"""Predictions with their comparables, laid out as an appraiser does."""

from nearfit.presentation.sheet.appraisal import Appraisal, Estimate, Verdict
from nearfit.presentation.sheet.page import write_sheet

__all__ = ["Appraisal", "Estimate", "Verdict", "write_sheet"]
