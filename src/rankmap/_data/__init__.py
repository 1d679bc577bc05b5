"""Samples from any array library, read in blocks on threads, a device or a cluster."""
