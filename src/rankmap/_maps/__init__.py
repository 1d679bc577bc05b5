"""A fitted map as plain arrays, and running samples through it."""
