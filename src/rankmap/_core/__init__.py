"""The mathematics. Nothing here opens a file, prints, or imports scikit-learn."""
