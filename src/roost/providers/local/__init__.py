"""The local provider: elastic nodes that are processes on this machine."""
