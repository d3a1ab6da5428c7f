<?php
// Shows pages and queues welcome letters. The form's token names the job.
$route = $_SERVER['DOCUMENT_URI'];
$page = '/srv/pages/' . basename($_GET['name'] ?? 'about') . '.txt';
if ($route === '/page' && is_file($page)) {
    readfile($page);
} elseif ($route === '/subscribe' && ctype_alnum($_GET['token']) && strpos($_GET['to'], '@')) {
    $job = $_GET['token'];
    file_put_contents("/var/spool/news/tmp/$job", $_GET['to']);
    rename("/var/spool/news/tmp/$job", "/var/spool/news/new/$job");
    echo 'queued';
} else {
    http_response_code(404);
}
