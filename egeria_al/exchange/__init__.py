"""Labels and audit points in the files of other programs."""
