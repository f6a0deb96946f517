"""scikit-learn's estimators for neighbours without a response, as thin adapters."""
