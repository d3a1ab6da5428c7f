<?php
// Stores a member's picture, and makes a thumbnail of it.
require '/srv/forum/common.php';
$picture = "/srv/forum/public/avatars/$name.jpg";
file_put_contents($picture, file_get_contents('php://input'));
run("make-thumbnail $picture");
