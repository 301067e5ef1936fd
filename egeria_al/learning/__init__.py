"""Training models, choosing the tiles to ask about, and running a labelling session."""
