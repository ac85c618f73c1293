require "json"
require "net/http"
require "pg"
require "sidekiq"

def with_database
  database = PG.connect(ENV.fetch("DATABASE_URL"))
  yield database
ensure
  database&.close
end

def charge(id, headers = {})
  with_database do |database|
    order = database.exec_params("SELECT status, amount FROM orders WHERE id = $1", [id]).first
    next if order["status"] == "paid"

    body = { order: id, amount: order["amount"].to_i }.to_json
    gateway = URI("https://api.pay.example.test/charges")
    Net::HTTP.post(gateway, body, { "Content-Type" => "application/json" }.merge(headers)).value
    database.exec_params("UPDATE orders SET status = 'paid' WHERE id = $1", [id])
  end
end
