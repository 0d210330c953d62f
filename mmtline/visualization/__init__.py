"""Figures, fonts and annotated previews."""
