insert into feeds (user_id, category_id, title, feed_url, site_url)
values (1, 1, 'Blog', 'https://blog.example.test/' || :'job' || '.json', 'https://blog.example.test/');
