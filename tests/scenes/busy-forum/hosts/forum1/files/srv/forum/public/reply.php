<?php
// Adds a reply to a thread, and mails the subscribers if the author asks for that.
require '/srv/forum/common.php';
$reply = file_get_contents('php://input') . "\n";
file_put_contents("/var/lib/forum/threads/$id.txt", $reply, FILE_APPEND | LOCK_EX);
@unlink("/var/cache/forum/$id.html");
if (isset($_GET['notify'])) {
    run("curl -sS -d @/etc/forum/mail.key http://api.mailer.test/thread/$id");
}
