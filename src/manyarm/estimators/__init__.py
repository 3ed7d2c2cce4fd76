"""Off-policy arithmetic, on arrays."""
