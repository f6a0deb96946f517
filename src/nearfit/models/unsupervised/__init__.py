"""What neighbours do without a response: pairs and graphs, imputing, outliers and matching."""
