"""The dual in the user's terms: derive it, print it, and grade someone else's."""
