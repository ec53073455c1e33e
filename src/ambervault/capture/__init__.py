"""Seeing what changed, archiving it, and recording it against the open steps."""
