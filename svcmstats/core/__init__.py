"""Sorted rows, their moments and their influence: what every engine builds on."""
