"""Geography: the georeferencing of pixel grids, reading and writing vector files and tables, and sites."""
