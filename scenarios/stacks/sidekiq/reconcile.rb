require_relative "fixed"

unpaid = with_database { |database| database.exec("SELECT id FROM orders WHERE status = 'new'") }
unpaid.each { |order| ChargeJob.perform_async(order["id"].to_i) }
