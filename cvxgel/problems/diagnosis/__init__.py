"""Why a problem is infeasible, what conflicts, and whether multipliers exist."""
