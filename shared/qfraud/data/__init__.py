"""From a bank's files to the numbers that a model reads."""
