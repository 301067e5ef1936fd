"""The labelling screen. It talks to a `Session`, and knows no trees or SQL."""
