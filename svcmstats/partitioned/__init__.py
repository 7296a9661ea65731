"""Models of Dask frames, whose rows are read a partition at a time."""
