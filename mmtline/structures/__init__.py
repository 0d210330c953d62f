"""Data types shared by all layers. None of them imports torch."""
