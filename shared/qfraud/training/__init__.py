"""A run from both ends: the coordinator that asks, and the participant that answers and trains."""
