"""Summaries, tables, plots and reports.

The plots and the report load matplotlib: import them inside the method that draws.
"""
