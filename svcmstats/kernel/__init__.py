"""The local linear engine."""
