#!/bin/sh
# Written by roost. Makes the account through which `roost up` configures this machine over ssh.
set -eu
ACCOUNT=@ACCOUNT@
PUBLIC_KEY=@PUBLIC_KEY@
SSHD_FILE=@SSHD_FILE@
SSHD_SETTINGS=@SSHD_SETTINGS@

# A system account, so that its number is never one that a user's jobs run under.
id "$ACCOUNT" >/dev/null 2>&1 || useradd --system --create-home --shell /bin/sh --password '*' "$ACCOUNT"
printf %s "$SSHD_SETTINGS" | install -D -m 644 /dev/stdin "$SSHD_FILE"
systemctl try-reload-or-restart ssh.service 2>/dev/null || systemctl try-reload-or-restart sshd.service || :
(umask 227 && echo "$ACCOUNT ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/roost)
keys=$(getent passwd "$ACCOUNT" | cut -d : -f 6)/.ssh
install -d -m 700 -o "$ACCOUNT" "$keys"
echo "$PUBLIC_KEY" | install -m 600 -o "$ACCOUNT" /dev/stdin "$keys/authorized_keys"
if command -v restorecon >/dev/null; then restorecon -R "$keys"; fi
