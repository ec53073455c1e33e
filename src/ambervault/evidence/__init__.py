"""Reading the record: verification and diffs."""
