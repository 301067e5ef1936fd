"""A survey's figures as HTML, JSON and CSV."""
