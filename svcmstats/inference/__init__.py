"""Covariances, bands and tests, the same for every engine."""
