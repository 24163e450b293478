"""Checks of what users derive by hand: multipliers, weights, and whole dual problems."""
