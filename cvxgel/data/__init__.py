"""Inputs as users hold them, and reports as they read them."""
