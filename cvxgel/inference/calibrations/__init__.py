"""What W is compared with, for a few moment conditions. Each calibration is one file."""
