<?php
// One step in each transaction, and each step under a key of its own.
require __DIR__ . '/shop.php';

// For each open status: the call to make, and the status after a success and after a refusal.
const STEPS = [
    'new' => ['/charges', 'charged', 'declined'],
    'charged' => ['/shipments', 'shipped', 'refunding'],
    'refunding' => ['/refunds', 'refunded', 'needs_review'],
];

poll(function (PDO $db): bool {
    $db->beginTransaction();
    $order = query($db, "select id, status from orders where status in ('new', 'charged', 'refunding')
                         limit 1 for update skip locked");
    if ($order) {
        [$path, $status, $refused] = STEPS[$order['status']];
        try {
            post($path, $order['id'], key: "order-{$order['id']}$path");
        } catch (Refused) {
            $status = $refused;
        }
        query($db, 'update orders set status = ? where id = ?', $status, $order['id']);
    }
    $db->commit();
    return (bool) $order;
});
