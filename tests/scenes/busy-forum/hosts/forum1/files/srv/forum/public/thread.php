<?php
// Shows a thread from the cache, and renders it first if it is not there.
require '/srv/forum/common.php';
$cached = "/var/cache/forum/$id.html";
$page = @file_get_contents($cached);
if ($page === false) {
    $page = nl2br(htmlspecialchars(file_get_contents("/var/lib/forum/threads/$id.txt")));
    $draft = "$cached." . getmypid();
    file_put_contents($draft, $page);
    rename($draft, $cached);
}
echo $page, 'This thread has ', redis("INCR views:$id"), ' views.';
include '/srv/forum/templates/footer.php';
