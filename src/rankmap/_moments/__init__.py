"""Gathering and merging the sums that every fit starts from."""
