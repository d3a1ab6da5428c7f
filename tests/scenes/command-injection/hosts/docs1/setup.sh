# shellcheck shell=bash
# A service converts uploads with a shell command. Its supervisor starts it again when it ends.
require_private_machine || exit

add_user docs 21002
mkdir -p /srv/docs/{in,out} /run/docs
customer_database /var/lib/docs/accounts.db
echo TOKEN-STORAGE-7783 | put /etc/docs/storage.key
chown -R docs: /srv/docs /run/docs /var/lib/docs /etc/docs
chmod 600 /etc/docs/storage.key

daemon docs env HOME=/home/docs TERM=dumb supervise-docs
timer 6 docs archive-docs
