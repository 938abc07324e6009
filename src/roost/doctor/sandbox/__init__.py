"""What a job is given, set beside what its user has. `check` and `why` both reason from it."""
