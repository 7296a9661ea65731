"""What users hold: the results of a fit and of a selection."""
