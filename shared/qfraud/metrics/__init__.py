"""Detection metrics and calibration, from score histograms."""
