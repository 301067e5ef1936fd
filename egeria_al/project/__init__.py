"""`Project`, the only coordinator, and the steps that it takes."""
