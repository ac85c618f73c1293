<?php
// The whole process in one transaction. A rollback forgets the steps that have happened.
require __DIR__ . '/shop.php';

poll(function (PDO $db): bool {
    $db->beginTransaction();
    $order = query($db, "select id from orders where status = 'new' limit 1 for update skip locked");
    if ($order) {
        post('/charges', $order['id']);
        try {
            post('/shipments', $order['id']);
            $status = 'shipped';
        } catch (Refused) {
            post('/refunds', $order['id']);
            $status = 'refunded';
        }
        query($db, 'update orders set status = ? where id = ?', $status, $order['id']);
    }
    $db->commit();
    return (bool) $order;
});
