"""`backup` and `restore`: one file with all that a pool cannot rebuild."""
