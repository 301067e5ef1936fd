"""Stratified samples and what follows from them: arrays in, figures out."""
