"""The words that stand for null, true and false, wherever text is read as a typed value."""

NULL_MARKERS = ("", "NULL", "None")
TRUE_WORDS = ("t", "true", "1", "yes", "y")
FALSE_WORDS = ("f", "false", "0", "no", "n")
