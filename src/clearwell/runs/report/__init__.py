"""A run as HTML: views that a page can embed, and the report that holds them all."""
