"""What a run promises its banks, and differential privacy for those who ask for it."""
