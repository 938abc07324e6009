"""What `up` and `down` need of each place that a pool is in, and the rules that hold for them all."""
