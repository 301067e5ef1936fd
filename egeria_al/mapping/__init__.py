"""Make class maps from a model's scores, block by block, and write them as GeoTIFFs, polygons and pictures."""
