"""The HTTP side: the guard, the API and the pages."""
