"""Each condition in standard form: columns, and a convex set or a penalty for their moments."""
