"""The report's output files."""
