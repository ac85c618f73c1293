<?php
require __DIR__ . '/shop.php';

connect()->exec("create table orders (id bigint primary key, status text not null default 'new')");
