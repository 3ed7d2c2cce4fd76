"""Sharing work between processes and machines. docs/scaling.md is the manual."""
