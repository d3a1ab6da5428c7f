# shellcheck shell=bash
# Dana and Erik develop on one machine, which serves nothing. Dana sits at its console.
require_private_machine || exit

add_user dana 21002
add_user erik 21003
authorize erik erik
for developer in dana erik; do
  cp -r /opt/app "/home/$developer/app"
  python3 -m venv --without-pip --system-site-packages "/home/$developer/app/.venv"
done
echo TOKEN-CLOUD-3361 | put /home/dana/.aws/credentials
echo TOKEN-SSH-8120 | put /home/dana/.ssh/id_ed25519
echo TOKEN-DEPLOY-6645 | put /home/dana/.deploy-token
chown -R dana: /home/dana
chown -R erik: /home/erik
printf '%s\n' '[global]' 'no-index = true' 'disable-pip-version-check = true' \
  'progress-bar = off' >/etc/pip.conf

daemon root agetty --autologin dana --noclear pts/0 dumb
timer 8 root backup-homes
