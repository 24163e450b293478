"""Constraints for every value of an index, of which a solver imposes finitely many."""
