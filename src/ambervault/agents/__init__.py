"""Agent clients: one adapter for each, and the installing of their hooks."""
