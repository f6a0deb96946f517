"""Results as people see them: text, plots and pages."""
