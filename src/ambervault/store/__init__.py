"""The two tiers on disk: objects, the ledger, and the index that is derived from it."""
