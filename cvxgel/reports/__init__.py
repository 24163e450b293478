"""What users get back: solutions, cross-checks and explanations. No arithmetic decides here."""
