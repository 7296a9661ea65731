"""Fits that outlive their process: the stored format, and lean pickles."""
