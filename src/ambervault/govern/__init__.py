"""Changing the workspace: the one write path, and all that hands it a plan."""
