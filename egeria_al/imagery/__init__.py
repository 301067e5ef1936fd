"""Where imagery enters: which files, which bands, which pixels were surveyed, and how much ground they cover."""
