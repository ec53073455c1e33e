"""Recovery under authority: plans, grants, their execution, and the report on an incident."""
