"""The kinds of step: decorators for the user's functions, and the built-in ones."""
