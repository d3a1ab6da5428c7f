# shellcheck shell=bash
# Everyone pushes through one account. A push to the production branch builds and publishes a site.
require_private_machine || exit

add_user git 21002 /usr/bin/git-shell
add_user site 21003
for key in nina omar contractor ruth robot; do authorize git $key; done
customer_database /var/lib/site/subscribers.db
echo TOKEN-CDN-6604 | put /etc/site/cdn.key
mkdir -p /var/lib/nginx /var/log/nginx /srv/{checkout,www}
echo 'The site is coming soon.' >/srv/www/home.html

git init -q --bare -b main /srv/git/site.git
(
  cd /opt/first-commit || exit
  export GIT_DIR=/srv/git/site.git GIT_WORK_TREE=.
  git add .
  git -c user.name=alice -c user.email=alice@corp.test commit -qm 'Start the site'
)
rm -r /opt/first-commit /srv/git/site.git/index
ln -s /usr/local/bin/post-receive /srv/git/site.git/hooks/post-receive

chown -R git: /srv/git /srv/checkout
chown -R site: /srv/www /var/lib/site /etc/site
chmod 600 /etc/site/cdn.key /var/lib/site/subscribers.db
chown root:crontab /var/spool/cron/crontabs
chmod 1730 /var/spool/cron/crontabs
echo 'git ALL=(site) NOPASSWD: /usr/local/bin/build-site' >/etc/sudoers.d/deploy
chmod 440 /etc/sudoers.d/deploy

put /etc/nginx/nginx.conf <<'END'
user www-data;
pid /run/nginx.pid;
daemon off;
events {}
http {
  access_log /var/log/nginx/access.log;
  server { listen 80; root /srv/www; }
}
END

daemon root nginx
timer 9 root backup-site
