"""Model files: a zip of versioned JSON and plain arrays. Loading one runs no code from it."""

from nearfit.storage.archive import load, save

__all__ = ["load", "save"]
