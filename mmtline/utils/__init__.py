"""Helpers that have no knowledge of the product's domain."""
