# shellcheck shell=bash
# Every hop keeps its connections: clients to nginx, nginx to the application, and both to Redis.
require_private_machine || exit

add_user shop 21002
add_user redis 21003 /usr/sbin/nologin
mkdir -p /var/lib/{nginx,redis,shop/{invoices,labels,plugins}} /var/log/nginx
customer_database /var/lib/shop/customers.db
echo TOKEN-PAYMENT-3391 | put /etc/shop/payment.key
echo TOKEN-SIGNING-8120 >/etc/shop/session.key
echo 'banner = none' >/etc/shop/shop.conf
for name in site.css shop.js admin.js; do echo "/* $name */" | put /srv/shop/static/$name; done
chown -R shop: /var/lib/shop /srv/shop
chown redis: /var/lib/redis

put /etc/nginx/nginx.conf <<'END'
user www-data;
worker_processes 2;
pid /run/nginx.pid;
daemon off;
events {}
http {
  access_log /var/log/nginx/access.log;
  sendfile on;
  upstream shop { server 127.0.0.1:8000; keepalive 8; }
  server {
    listen 80;
    location /static/ { root /srv/shop; }
    location / {
      proxy_pass http://shop;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
    }
  }
}
END

put /usr/local/bin/backup-shop <<'END'
#!/bin/sh
sqlite3 /var/lib/shop/customers.db '.backup /var/backups/customers.db'
curl -sS -o /dev/null -T /var/backups/customers.db http://backup.corp.test/
END
chmod +x /usr/local/bin/backup-shop

daemon redis redis-server --bind 127.0.0.1 --dir /var/lib/redis --save '10 1'
daemon shop python3 -B /opt/shop/app.py
daemon shop python3 -B /opt/shop/worker.py
daemon root nginx
timer 8 root backup-shop
