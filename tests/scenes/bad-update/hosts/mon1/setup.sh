# shellcheck shell=bash
# A timer keeps two vendors' plugins up to date. The daemon loads them only when told to reload.
require_private_machine || exit

add_user metrics 21002 /usr/sbin/nologin
mkdir -p /var/lib/metricd/plugins /var/cache/metricd
customer_database /var/lib/crm/customers.db
echo TOKEN-DATABASE-9034 | put /etc/metricd/database.key
echo 'site = north' >/etc/metricd/metricd.conf
printf '%s\n' 'diskstat get.diskstat.test' 'loadstat dl.loadstat.test' >/etc/metricd/sources
chown -R metrics: /var/{lib,cache}/metricd /etc/metricd/database.key
chmod 600 /etc/metricd/database.key

daemon metrics python3 -B /opt/metricd/metricd.py
timer 2 metrics update-plugins
timer 7 root backup-crm
