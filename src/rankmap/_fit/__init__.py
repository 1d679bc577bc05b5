"""From moments to a problem, its factorisation and its map."""
