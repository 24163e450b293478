"""The standard form of a problem, and the proofs about it. Nothing here runs a route."""
