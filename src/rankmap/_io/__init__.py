"""Reading and writing files: data in every supported format, models and statistics."""
