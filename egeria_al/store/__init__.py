"""A project's SQLite database."""
