<?php
// Sends a moderator the list of members.
require '/srv/forum/common.php';
$roster = '/var/lib/forum/exports/roster.csv';
run("sqlite3 -csv /var/lib/forum/members.db 'select id from customers' >$roster");
readfile($roster);
