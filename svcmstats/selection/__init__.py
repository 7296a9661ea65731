"""Which coefficients vary."""
