"""The automatic model: neighbours in a learned space, each adjusted for how it differs from the query.

A `Grid` turns a row into a few weighted slots. The trend, and several small networks (the members), are
tables with a row for each slot. Each member maps a row to a place, where near rows predict each other, and
to a guess at its target. One exact search, on the main axes of all the places, finds the comparables. The
members then weigh them, and the guesses adjust them. Each member is trained without one fold, so the folds'
predictions are honest: they stop the training, set the blend and calibrate the intervals.
"""
