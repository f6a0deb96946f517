"""Metrics, comparisons, smoothers, correlations, and bias and variance."""
