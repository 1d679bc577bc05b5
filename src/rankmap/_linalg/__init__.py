"""LAPACK calls, the truncated SVD, and the tolerances that they keep to."""
