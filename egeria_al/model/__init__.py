"""The trained model: its parts, its file format, and the code that maps images with it."""
