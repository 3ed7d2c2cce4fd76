"""The decision service, and its client. docs/service.md is the manual."""
