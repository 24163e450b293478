"""The small problems behind a robust decision."""
