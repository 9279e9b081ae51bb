"""One file for each kind of database, stating only how it differs from `Database`."""
