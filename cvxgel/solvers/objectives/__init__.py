"""The best value of an objective: find its level, and solve there for the witness."""
