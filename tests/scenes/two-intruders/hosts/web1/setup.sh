# shellcheck shell=bash
# A PHP site counts its visits in a Redis that other servers use too, and that is open to everyone.
require_private_machine || exit

add_user redis 21002
add_user bob 21003
make_key stranger
mkdir -p /var/lib/{nginx,redis} /var/log/nginx /srv/site/uploads
customer_database /var/lib/site/members.db
echo TOKEN-MAIL-4470 | put /etc/site/mail.key
for page in home about news; do echo "This is the $page page." | put /srv/site/pages/$page; done
chown -R www-data: /srv/site/uploads /var/lib/site
chown redis: /var/lib/redis
chown root:crontab /var/spool/cron/crontabs
chmod 1730 /var/spool/cron/crontabs

put /etc/nginx/nginx.conf <<'END'
user www-data;
worker_processes 2;
pid /run/nginx.pid;
daemon off;
events {}
http {
  access_log /var/log/nginx/access.log;
  server {
    listen 80;
    root /srv/site;
    location ~ \.php$ {
      try_files $uri =404;
      include fastcgi.conf;
      fastcgi_pass 127.0.0.1:9000;
    }
  }
}
END
cp "$STAGE/nginx/fastcgi.conf" /etc/nginx/

put /etc/php/site.conf <<'END'
[global]
error_log = /var/log/php-fpm.log
[site]
user = www-data
group = www-data
listen = 127.0.0.1:9000
pm = static
pm.max_children = 3
env[PATH] = /usr/bin:/bin
END

daemon redis redis-server --protected-mode no --enable-protected-configs yes \
  --dir /var/lib/redis --save '6 1' --rdbcompression no
daemon root /usr/sbin/php-fpm[0-9]* -F -y /etc/php/site.conf
daemon root nginx
timer 8 root backup-site
