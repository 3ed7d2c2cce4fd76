"""Logs that are not tables: Vowpal Wabbit's and Yahoo's. docs/formats.md is the manual."""
