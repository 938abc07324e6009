"""A timed run of sleep jobs, with the throw-away nodes and the memory readings that go with it."""
