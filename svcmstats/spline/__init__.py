"""The partial spline engine."""
