"""The resident process of a workspace, and its small client."""
