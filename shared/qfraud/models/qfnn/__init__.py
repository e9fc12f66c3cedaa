"""QFNN-FFD, a classifier on angle-encoded features."""
