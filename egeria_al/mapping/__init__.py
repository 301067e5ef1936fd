"""Running a scoring function over an image block by block, and writing the result."""
