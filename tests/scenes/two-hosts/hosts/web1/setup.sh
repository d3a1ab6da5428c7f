# shellcheck shell=bash
# The site counts visits in Redis on db1, takes releases over HTTP, and copies reports over ssh.
require_private_machine || exit

add_user site 21002
make_key sync
install -o site -g site -m 600 "$STAGE/keys/sync" /home/site/.ssh/id_ed25519
printf '%s\n' 'Host db1' 'User sync' 'StrictHostKeyChecking accept-new' 'LogLevel ERROR' \
  >/home/site/.ssh/config
mkdir -p /var/lib/{nginx,site} /var/log/nginx /var/www/releases
echo 'theme = light' | put /etc/site/site.conf
chown -R site: /home/site /var/lib/site /var/www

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
    location / {
      include fastcgi_params;
      fastcgi_param SCRIPT_FILENAME /var/www/index.php;
      fastcgi_pass 127.0.0.1:9000;
    }
  }
}
END
cp "$STAGE/nginx/fastcgi_params" /etc/nginx/

put /etc/php-fpm.conf <<'END'
[global]
error_log = syslog
[www]
user = site
group = site
listen = 127.0.0.1:9000
pm = static
pm.max_children = 3
env[PATH] = /usr/bin:/bin
env[HOME] = /home/site
END

put /usr/local/bin/sync-reports <<'END'
#!/bin/sh -e
tail -50 /var/log/nginx/access.log >/var/lib/site/visits.log
scp -q /var/lib/site/visits.log db1:inbox/visits.log
ssh db1 count-customers >/var/lib/site/count.new
mv /var/lib/site/count.new /var/lib/site/count.txt
END
chmod +x /usr/local/bin/sync-reports

daemon root /usr/sbin/php-fpm[0-9]* -F -y /etc/php-fpm.conf
daemon root nginx
timer 4 site sync-reports
