"""The Slurm provider: each machine is an allocation that runs an unprivileged HTCondor node."""
