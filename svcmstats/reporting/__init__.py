"""Summaries, tables, plots and reports."""
