"""The scikit-learn protocol, as thin adapters."""
