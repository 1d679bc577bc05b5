"""Missing values: entries that are left out, and gaps that a Gaussian model fills."""
