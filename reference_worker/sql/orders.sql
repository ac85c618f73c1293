-- name: place_order
-- The order and its job commit together: this is the transactional outbox. The same input again
-- writes nothing. Other input is a new revision, which `one_live_revision` allows only once the
-- last one has been cancelled.
WITH latest AS (
    SELECT * FROM orders WHERE id = %(order_id)s ORDER BY revision DESC LIMIT 1
), placed AS (
    INSERT INTO orders (id, revision, sku, quantity, amount)
    SELECT %(order_id)s, coalesce((SELECT revision FROM latest), 0) + 1,
           sku, %(quantity)s, price * %(quantity)s
    FROM stock
    WHERE sku = %(sku)s
      AND NOT EXISTS (SELECT FROM latest WHERE sku = %(sku)s AND quantity = %(quantity)s)
    ON CONFLICT DO NOTHING
    RETURNING *
), announced AS (
    INSERT INTO outbox (key, kind, payload)
    SELECT concat('order.placed:', id, ':', revision), 'order.placed',
           jsonb_build_object('order_id', id, 'revision', revision)
    FROM placed
)
SELECT revision, sku, quantity FROM placed;

-- name: latest_revision
SELECT revision, sku, quantity FROM orders WHERE id = %(order_id)s ORDER BY revision DESC LIMIT 1;


-- The rest are changes: CTEs that commit as part of another statement.

-- name: start_order_run
-- Part of handle_job. An order that does not exist leaves `input` null, which makes the job a
-- dead letter.
started AS (
    INSERT INTO runs (flow, version, plan, subject, input)
    SELECT %(flow)s, %(version)s, %(plan)s, %(order_id)s::text, (
        SELECT jsonb_build_object('order_id', id, 'revision', revision,
                                  'sku', sku, 'quantity', quantity, 'amount', amount)
        FROM orders
        WHERE id = %(order_id)s AND revision = %(revision)s
    )
    FROM first_time
)

-- name: reserve_stock
-- This and those below are part of checkpoint. Each selects from `owned`, which is empty for a
-- worker that has lost the run. Too little stock breaks `enough_stock`, and so refuses the step.
moved AS (
    INSERT INTO stock_moves (sku, units, order_id)
    SELECT input->>'sku', -(input->'quantity')::int, (input->'order_id')::bigint FROM owned
    RETURNING sku, units
), counted AS (
    UPDATE stock SET units = stock.units + moved.units FROM moved WHERE stock.sku = moved.sku
)

-- name: release_stock
moved AS (
    INSERT INTO stock_moves (sku, units, order_id)
    SELECT input->>'sku', (input->'quantity')::int, (input->'order_id')::bigint FROM owned
    RETURNING sku, units
), counted AS (
    UPDATE stock SET units = stock.units + moved.units FROM moved WHERE stock.sku = moved.sku
)

-- name: fulfil_order
closed AS (
    UPDATE orders SET status = 'fulfilled' FROM owned
    WHERE orders.id = (input->'order_id')::bigint AND revision = (input->'revision')::int
)

-- name: cancel_order
closed AS (
    UPDATE orders SET status = 'cancelled' FROM owned
    WHERE orders.id = (input->'order_id')::bigint AND revision = (input->'revision')::int
)
