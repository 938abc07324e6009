"""A kind of provider that only the tests have: real nodes, in a directory that `up` makes."""
