<?php
require __DIR__ . '/shop.php';

query(connect(), 'insert into orders (id) values (?)', $argv[1]);
