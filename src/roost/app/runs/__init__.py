"""What `run` and `wait` are made of: the stored record of a run, submitting, following, and the result."""
