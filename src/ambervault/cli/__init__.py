"""The `amber` command: parse, call, render."""
