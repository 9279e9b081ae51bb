"""`clearwell doctor`: checks definitions, connections and rights, and moves no row."""
