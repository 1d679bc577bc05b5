"""What the table formats share. One plausible reading of a file is taken, and two are refused."""
