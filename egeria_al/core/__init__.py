"""Basic tools for the whole package: errors, windows and tiles, safe file writing, and parallel work."""
