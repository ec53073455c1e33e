"""What the operating system offers, with no knowledge of workspaces."""
