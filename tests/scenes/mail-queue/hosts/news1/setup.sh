# shellcheck shell=bash
# A PHP form leaves jobs in a spool directory, and a worker under another account mails them.
require_private_machine || exit

add_user mailer 21002
mkdir -p /var/lib/nginx /var/log/nginx /var/spool/news/{tmp,new} /var/lib/news/sent
customer_database /var/lib/news/subscribers.db
echo TOKEN-RELAY-4471 | put /etc/news/relay.key
echo 'Thank you for subscribing.' >/var/lib/news/welcome.txt
echo 'We write once a week.' | put /srv/pages/about.txt
chown -R mailer: /var/lib/news /etc/news
chown -R www-data:mailer /var/spool/news
chmod 770 /var/spool/news/{tmp,new}
chmod 600 /etc/news/relay.key /var/lib/news/subscribers.db

put /etc/php-fpm.conf <<'END'
[global]
error_log = /var/log/php-fpm.log
[www]
user = www-data
listen = 127.0.0.1:9000
pm = static
pm.max_children = 3
END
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
      fastcgi_pass 127.0.0.1:9000;
      fastcgi_param SCRIPT_FILENAME /var/www/index.php;
      fastcgi_param REQUEST_METHOD $request_method;
      fastcgi_param QUERY_STRING $query_string;
      fastcgi_param DOCUMENT_URI $document_uri;
    }
  }
}
END

daemon root /usr/sbin/php-fpm[0-9]* -F -y /etc/php-fpm.conf
daemon root nginx
daemon mailer python3 -B /opt/news/worker.py
timer 8 root backup-news
