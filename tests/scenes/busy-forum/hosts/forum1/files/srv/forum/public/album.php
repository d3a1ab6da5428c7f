<?php
// Unpacks an archive of photos into a public directory, without checking that they are photos.
require '/srv/forum/common.php';
$archive = "/var/lib/forum/incoming/$name.tgz";
file_put_contents($archive, file_get_contents('php://input'));
mkdir("/srv/forum/public/albums/$name");
run("tar xzf $archive -C /srv/forum/public/albums/$name");
