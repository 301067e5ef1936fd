"""Descriptions of tiles: arrays in, arrays out."""
