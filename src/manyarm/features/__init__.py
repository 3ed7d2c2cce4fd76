"""Turning raw contexts and item features into the vectors that models read."""
