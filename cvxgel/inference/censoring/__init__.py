"""Right-censored data: empirical likelihood on ratios to the Kaplan-Meier estimate."""
