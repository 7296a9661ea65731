"""A design with its errors and options, and the state of its fit."""
