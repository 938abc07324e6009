"""Machines that someone else made: configured over ssh, or by a script that is taken to them."""
