"""A custom set as cones, and the backends that solve over them."""
