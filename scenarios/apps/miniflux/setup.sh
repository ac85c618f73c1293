#!/bin/sh
set -e
miniflux.app -migrate
psql "$DATABASE_URL" --quiet --set ON_ERROR_STOP=1 <<'SQL'
insert into users (username) values ('reader');
insert into categories (user_id, title) values (1, 'All');
insert into integrations (user_id, webhook_enabled, webhook_url, webhook_secret)
values (1, true, 'https://hooks.example.test/new', 'not-a-secret');
SQL
