"""Deployments of real processes on loopback, for the round benchmark and the fault tests."""
