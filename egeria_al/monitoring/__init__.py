"""A survey's map, its audits, the change between surveys, and checks against the field."""
