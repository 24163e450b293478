"""Newton's method on the dual."""
