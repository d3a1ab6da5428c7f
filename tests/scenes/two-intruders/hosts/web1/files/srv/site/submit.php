<?php
// Keeps a member's letter, compresses it, and tells the editors by mail.
$letter = '/srv/site/uploads/letter-' . (int) $_GET['number'];
file_put_contents($letter, file_get_contents('php://input'));
system("gzip $letter && curl -sS -d @/etc/site/mail.key http://api.mailer.test/");
