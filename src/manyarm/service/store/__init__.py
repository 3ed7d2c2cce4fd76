"""All that the service must not lose, in SQLite or PostgreSQL."""
