<?php
// Sends a compressed copy of a thread.
require '/srv/forum/common.php';
$archive = "/var/lib/forum/exports/$name.gz";
run("cat /var/lib/forum/threads/$id.txt | gzip >$archive");
readfile($archive);
