"""Importing, exporting, validating and generating datasets. None of it imports torch."""
