require_relative "shop"

class ChargeJob
  include Sidekiq::Worker

  def perform(id)
    charge(id)
  end
end
