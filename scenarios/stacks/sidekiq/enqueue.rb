require_relative "naive"

id = Integer(ARGV[0])
with_database { |database| database.exec_params("INSERT INTO orders VALUES ($1, 100)", [id]) }
ChargeJob.perform_async(id)
