"""Metrics, bootstrap intervals, evaluation of the whole pipeline, and comparison of models."""
