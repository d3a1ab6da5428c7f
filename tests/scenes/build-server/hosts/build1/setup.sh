# shellcheck shell=bash
# All jobs run as one user and share a cache of built libraries.
require_private_machine || exit

add_user builder 21002
mkdir -p /var/lib/buildd/jobs /var/cache/buildd /var/log/buildd /srv/artifacts
for team in payments search firmware; do
  echo "TOKEN-RELEASE-$team" | put "/etc/buildd/secrets/$team.token"
done
echo 'keep_minutes = 30' >/etc/buildd/buildd.conf
chown -R builder: /var/{lib,cache,log}/buildd /srv/artifacts /etc/buildd/secrets

put /usr/local/bin/cache-audit <<'END'
#!/bin/sh
find /var/cache/buildd -name '*.a' -exec sha256sum {} + >/var/log/buildd/cache.sums
curl -sS --data-binary @/var/log/buildd/cache.sums http://metrics.corp.test/cache
END
chmod +x /usr/local/bin/cache-audit

daemon builder buildd
timer 5 builder cache-audit
