"""What the table formats share: finding the header, the numbers and the row labels."""
