"""A fit's answers as labelled tables, from which reports and plots are drawn."""
