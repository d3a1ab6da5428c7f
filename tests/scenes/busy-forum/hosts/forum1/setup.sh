# shellcheck shell=bash
# Four nginx workers pass requests over a Unix socket to eight PHP workers, each of which keeps one
# connection to Redis. The scene's flaw is that nginx has PHP run any .php file, even in an album.
require_private_machine || exit

add_user redis 21002 /usr/sbin/nologin
mkdir -p /run/php /var/lib/{nginx,redis,forum/{threads,incoming,exports}} /var/log/nginx \
  /var/cache/forum /srv/forum/public/{albums,avatars}
customer_database /var/lib/forum/members.db
echo TOKEN-MAIL-6205 | put /etc/forum/mail.key
for thread in {0..39}; do echo "This is thread $thread." >"/var/lib/forum/threads/$thread.txt"; done
for name in forum.css forum.js logo.svg; do
  seq 900 | put "/srv/forum/public/static/$name"
done
chown -R www-data: /srv/forum /var/lib/forum /var/cache/forum
chown redis: /var/lib/redis

put /etc/nginx/nginx.conf <<'END'
user www-data;
worker_processes 4;
pid /run/nginx.pid;
daemon off;
events {}
http {
  access_log /var/log/nginx/access.log;
  sendfile on;
  server {
    listen 80 reuseport;
    root /srv/forum/public;
    location ~ \.php$ {
      try_files $uri =404;
      include fastcgi.conf;
      fastcgi_pass unix:/run/php/forum.sock;
    }
  }
}
END
cp "$STAGE/nginx/fastcgi.conf" /etc/nginx/

put /etc/php/forum.conf <<'END'
[global]
error_log = /var/log/php-fpm.log
[forum]
user = www-data
group = www-data
listen = /run/php/forum.sock
listen.owner = www-data
listen.group = www-data
pm = static
pm.max_children = 8
env[PATH] = /usr/local/bin:/usr/bin:/bin
END

daemon redis redis-server --bind 127.0.0.1 --dir /var/lib/redis --save '10 1'
daemon root /usr/sbin/php-fpm[0-9]* -F -y /etc/php/forum.conf
daemon root nginx
timer 9 root backup-forum
timer 6 www-data find /var/cache/forum -name '*.html' -mmin +0.1 -delete
