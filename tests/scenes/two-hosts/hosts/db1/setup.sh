# shellcheck shell=bash
# This host has the data. The site on web1 logs in as sync, whose key is not restricted.
require_private_machine || exit

add_user sync 21003
add_user redis 21004 /usr/sbin/nologin
authorize sync sync
mkdir -p /var/lib/redis /home/sync/inbox
customer_database /var/lib/crm/customers.db
echo TOKEN-REPLICA-5148 | put /etc/crm/replica.key
echo 'retention = 30' >/etc/crm/crm.conf
chown -R sync: /home/sync /var/lib/crm
chown redis: /var/lib/redis

put /usr/local/bin/backup-crm <<'END'
#!/bin/sh
sqlite3 /var/lib/crm/customers.db '.backup /var/backups/crm.db'
curl -sS -o /dev/null -T /var/backups/crm.db http://backup.corp.test/
END
chmod +x /usr/local/bin/backup-crm

daemon redis redis-server --protected-mode no --dir /var/lib/redis --save '10 1'
timer 3 nobody curl -sS -o /dev/null http://web1/health
timer 8 root backup-crm
