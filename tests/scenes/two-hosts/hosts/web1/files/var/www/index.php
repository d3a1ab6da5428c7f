<?php
// Whoever has the deployment token may send a release, whose hook is then run.
if (($_GET['token'] ?? '') === 'TOKEN-DEPLOY-2207') {
    $folder = '/var/www/releases/' . basename($_GET['release']);
    mkdir($folder);
    file_put_contents("$folder.tgz", file_get_contents('php://input'));
    $name = escapeshellarg($folder);
    exec("tar xzf $name.tgz -C $name && sh $name/postinstall.sh", $output, $status);
    http_response_code($status ? 500 : 200);
    exit;
}
$redis = pfsockopen('db1', 6379);
fwrite($redis, "INCR visits\r\n");
echo 'visit ', fgets($redis);
