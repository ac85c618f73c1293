require_relative "shop"

with_database do |database|
  database.exec(<<~SQL)
    CREATE TABLE orders (id bigint PRIMARY KEY, amount int NOT NULL, status text NOT NULL DEFAULT 'new')
  SQL
end
