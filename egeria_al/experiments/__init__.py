"""Simulated experts, and the protocols of the two papers."""
