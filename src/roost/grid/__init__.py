"""A grid site: running and checking its gateway, accounting for its jobs, and publishing it."""
