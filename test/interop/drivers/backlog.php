<?php
// Sends jobs with PHP's stomp extension, then takes them on a second connection and prints them.

declare(strict_types=1);

[, $address, $queue, $count] = $argv;

$sender = new Stomp("tcp://$address");
for ($i = 0; $i < (int) $count; $i++) {
    $sender->send($queue, "job $i", ['receipt' => "sent-$i"]);
}

$worker = new Stomp("tcp://$address");
$worker->setReadTimeout(10);
$worker->subscribe($queue);
for ($i = 0; $i < (int) $count && ($job = $worker->readFrame()); $i++) {
    echo $job->body, "\n";
    $worker->ack($job, ['receipt' => "done-$i"]);
}
