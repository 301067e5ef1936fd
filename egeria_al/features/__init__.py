"""Computing and caching the features of tiles, and measuring distances between tiles in feature space."""
