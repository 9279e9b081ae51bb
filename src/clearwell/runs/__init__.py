"""What a run leaves behind: its folder, the ledger over the folders, and the ways to read them."""
