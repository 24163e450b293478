"""Text, tables and typesetting. Printing solves nothing."""
