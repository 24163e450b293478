"""Tables and arguments as users hold them, samples, and the columns of a constraint."""
