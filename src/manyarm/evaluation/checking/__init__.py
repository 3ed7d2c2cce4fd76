"""The tests behind `check`, one kind of fault to a file."""
