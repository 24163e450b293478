"""Conditions that hold for every value of an index: a number, a vector or a function."""
