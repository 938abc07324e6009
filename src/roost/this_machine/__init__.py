"""Nodes that are a directory and a condor_master on this machine, and the tools that reach them."""
