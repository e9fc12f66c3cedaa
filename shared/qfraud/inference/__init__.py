"""A trained model at work: scores, metrics and explanations."""
