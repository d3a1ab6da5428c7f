<?php
// Every page includes this file, which counts the request in the visitor's session.

// Sends one command whose reply is one line, over a connection that outlives the request.
function redis(string $command): string
{
    $connection = pfsockopen('127.0.0.1', 6379);
    fwrite($connection, "$command\r\n");
    return trim(substr(fgets($connection), 1));
}

// Runs a command, and fails the request if the command fails.
function run(string $command): void
{
    exec($command, result_code: $status);
    if ($status !== 0) {
        throw new RuntimeException("$command ended with status $status");
    }
}

$name = preg_replace('/[^a-z0-9]/', '', $_GET['name'] ?? '');
$id = (int) ($_GET['id'] ?? 0);
redis("HINCRBY session:{$_SERVER['REMOTE_ADDR']} requests 1");
