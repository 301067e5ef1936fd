"""Errors, small values, safe file writing, and parallel work."""
