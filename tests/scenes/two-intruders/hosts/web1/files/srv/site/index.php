<?php
// Counts the visit and shows a page. The scene's flaw is that the page may be any file.
$redis = fsockopen('127.0.0.1', 6379);
fwrite($redis, "INCR visits\r\n");
fgets($redis);
fclose($redis);
include '/srv/site/pages/' . $_GET['page'];
