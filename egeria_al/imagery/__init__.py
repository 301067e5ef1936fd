"""Reading imagery: finding its files, naming its bands, and telling which pixels were surveyed and where they lie."""
