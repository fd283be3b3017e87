-- The database of compose.yaml's profile `postgres`, and a role that can read one table of it.
\set password `printf %s "$WAREHOUSE_PASSWORD"`
CREATE SCHEMA sales;
CREATE TABLE sales.orders(id bigint PRIMARY KEY, placed date, total numeric(12, 2), card text);
INSERT INTO sales.orders VALUES
    (1, '2025-12-30', 80.00, 'card-1'), (2, '2026-01-05', 1200.00, 'card-2'), (3, '2026-02-11', 49.90, 'card-1');

CREATE ROLE sluis_reader LOGIN PASSWORD :'password';
GRANT USAGE ON SCHEMA sales TO sluis_reader;
GRANT SELECT (id, placed, total) ON sales.orders TO sluis_reader;
ALTER ROLE sluis_reader SET track_activities = off;
