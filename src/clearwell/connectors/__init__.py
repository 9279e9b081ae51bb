"""The kinds of source and target."""
