"""The Python API, which `roost` itself exports, and the pytest plugin."""
