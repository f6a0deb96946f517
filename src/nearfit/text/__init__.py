"""Free text as numbers: its terms, their weights, a ridge on them, and the scores that the ridge gives."""
