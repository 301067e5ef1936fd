"""Mapping a survey, auditing the map, measuring change between surveys, and checking a map against field data."""
