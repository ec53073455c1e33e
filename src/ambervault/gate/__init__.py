"""The gate: holding an agent's writes, to save what they displace and say whose they are."""
