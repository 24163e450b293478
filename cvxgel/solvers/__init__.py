"""Whatever proposes a witness. None of it is trusted."""
