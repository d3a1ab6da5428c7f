<?php
// Marks the session as signed in. Any password will do.
require '/srv/forum/common.php';
$password = file_get_contents('php://input');
redis("HSET session:{$_SERVER['REMOTE_ADDR']} member 1");
include '/srv/forum/templates/welcome.php';
