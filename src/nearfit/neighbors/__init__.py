"""Nearest-neighbour models. A prediction flows table → encoding → search → weights → aggregate."""
