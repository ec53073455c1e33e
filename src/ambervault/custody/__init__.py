"""Evidence that outlives the machine, and a vault that stays in bounds."""
