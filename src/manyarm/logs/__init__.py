"""`Log`, and the readers that make one from files and frames."""
