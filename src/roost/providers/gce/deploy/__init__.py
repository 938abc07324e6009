"""A pool's presence on Google Compute Engine: network, accounts, secrets and fixed VMs.

Elastic nodes are the provider's business. What runs on a fixed VM is `roost.hosts`'s, as for any host.
"""

from roost.providers.gce.deploy.site import Cloud

__all__ = ["Cloud"]
