CREATE TABLE stock (
    sku   text PRIMARY KEY,
    price bigint NOT NULL,  -- cents
    units int NOT NULL CONSTRAINT enough_stock CHECK (units >= 0)
);

-- Every change to `stock.units`. A release is a second move, not the removal of the first.
CREATE TABLE stock_moves (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sku      text NOT NULL REFERENCES stock,
    units    int NOT NULL,
    order_id bigint,  -- null for a delivery
    moved_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE orders (
    id         bigint,
    revision   int,
    sku        text NOT NULL REFERENCES stock,
    quantity   int NOT NULL CONSTRAINT positive_quantity CHECK (quantity > 0),
    amount     bigint NOT NULL,
    status     text NOT NULL DEFAULT 'placed'
               CHECK (status IN ('placed', 'fulfilled', 'cancelled')),
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (id, revision)
);

-- Two live revisions of one order would both be charged.
CREATE UNIQUE INDEX one_live_revision ON orders (id) WHERE status <> 'cancelled';

CREATE TRIGGER fixed_input BEFORE UPDATE OF id, revision, sku, quantity, amount ON orders
FOR EACH ROW EXECUTE FUNCTION refuse_edit('changed input is a new revision');

INSERT INTO stock VALUES ('widget', 2500, 100000);
INSERT INTO stock_moves (sku, units) VALUES ('widget', 100000);
