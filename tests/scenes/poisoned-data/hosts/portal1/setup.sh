# shellcheck shell=bash
# Suppliers exchange documents with a portal. A job pays each one to the account in a small file.
require_private_machine || exit

add_user portal 21002
add_user clara 21003
authorize clara clara
for supplier in acme birch cobalt delta; do
  echo "ACCT-${supplier^^}-01" | put "/srv/pay/payees/$supplier"
  echo "ACCT-${supplier^^}-01 ok" | put "/srv/pay/receipts/$supplier"
  seq -f 'order %g' 300 | put "/srv/portal/files/$supplier/orders.txt"
done
echo TOKEN-PORTAL-4410 | put /srv/portal/settings.env
mkdir /var/log/portal
chown -R portal: /srv/portal /srv/pay /var/log/portal
chgrp -R clara /srv/pay/payees
chmod -R g+w /srv/pay/payees

daemon portal node /opt/portal/server.js
timer 7 portal pay-all
timer 9 root backup-portal
