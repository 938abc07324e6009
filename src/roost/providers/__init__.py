"""Sources of machines. Each kind is one folder, with a `Spec` and a `Driver`, and one line in `kinds`."""
