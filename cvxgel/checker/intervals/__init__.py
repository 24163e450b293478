"""Interval arithmetic on the user's own NumPy code. Read `span`, `functions` and `enclosure`."""
