"""Figures. They draw the numbers that they are given and compute no statistics."""
