"""The incident report: one HTML page. It uses the public API alone."""
