"""The storage of a project: its SQLite database, images, labels, audits and hand edits."""
