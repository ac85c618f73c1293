require_relative "shop"

class ChargeJob
  include Sidekiq::Worker

  def perform(id)
    charge(id, "Idempotency-Key" => "order-#{id}")
  end
end
