"""The review workbench. It uses the public API alone."""
