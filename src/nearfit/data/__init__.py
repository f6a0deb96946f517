"""Training rows: how a table becomes them, where they are, and which may not see which."""
