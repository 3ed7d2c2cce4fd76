"""The decision service, and its client. docs/service.md is the manual."""

lazy from manyarm.service.client import Choice, Client, ServiceError

__all__ = ["Choice", "Client", "ServiceError"]
