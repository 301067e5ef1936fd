"""Choosing what to ask: arrays in, row indices out."""
