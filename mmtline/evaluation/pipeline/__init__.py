"""Scoring the whole inspection pipeline on lost pins. No module of this package imports torch."""
