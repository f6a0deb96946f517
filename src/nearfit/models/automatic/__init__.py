"""The automatic model: neighbours in a learned embedding, each adjusted for how it differs from the query.

`model.py` predicts, and `fit.py` learns. `docs/architecture.md` draws both, and has a glossary.
"""
