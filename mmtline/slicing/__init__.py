"""Views, windows and crops of a photo, and sliced inference over them. None of it imports torch."""
