"""Fixed effects, instruments, families and quantiles, as layers on least squares."""
