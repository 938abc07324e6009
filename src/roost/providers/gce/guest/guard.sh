#!/bin/sh
# roost-guard: only root may talk to the metadata server, which hands out the VM's credentials.
# The same address serves names and the time, so those ports stay open.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin

address=${GCE_METADATA_HOST:-169.254.169.254}
address=${address%:*}

# One transaction replaces the table, so there is no moment without it. Containers' traffic is forwarded.
nft -f - <<END
table inet roost
delete table inet roost
table inet roost {
    chain closed {
        ip daddr $address tcp dport != 53 reject with tcp reset
        ip6 daddr fd20:ce::254 tcp dport != 53 reject with tcp reset
    }
    chain from_processes {
        type filter hook output priority filter - 1;
        meta skuid != 0 jump closed
    }
    chain from_containers {
        type filter hook forward priority filter - 1;
        jump closed
    }
}
END
