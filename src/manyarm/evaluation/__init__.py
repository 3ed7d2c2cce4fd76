"""Judging policies: on logs, and in worlds."""
