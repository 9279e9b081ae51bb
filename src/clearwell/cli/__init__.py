"""The `clearwell` command."""
