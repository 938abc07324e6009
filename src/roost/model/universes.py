"""Which of HTCondor's job universes need a node."""

NODE_UNIVERSES = (5, 10, 11, 13)
"""Vanilla, Java, parallel and VM jobs. Others run on the submit host, as DAGMan does, or leave the pool."""


def needs_a_node(job: str = "") -> str:
    """A ClassAd expression. `job` is the prefix by which it reaches the job's attributes."""
    return f"member({job}JobUniverse, {{{', '.join(map(str, NODE_UNIVERSES))}}})"
