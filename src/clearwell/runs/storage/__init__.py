"""What runs keep on disk, or in a bucket: their folders, and the ledger over them."""
