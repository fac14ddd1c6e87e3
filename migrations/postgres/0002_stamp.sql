-- Sums the versions of the catalog's rows about a table. Every batch asks, and planning the
-- query takes far longer than running it. PL/pgSQL keeps the plan.
CREATE FUNCTION own.stamp(relation regclass) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) || '.' || sum(xmin::text::int8) FROM (
        SELECT xmin FROM pg_attribute WHERE attrelid = relation
        UNION ALL SELECT xmin FROM pg_class WHERE oid = relation
        UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = relation
        UNION ALL SELECT xmin FROM pg_index WHERE indrelid = relation
        UNION ALL SELECT y.xmin FROM pg_type y JOIN pg_attribute ON atttypid = y.oid WHERE attrelid = relation AND typtype = 'd'
        UNION ALL SELECT xmin FROM pg_enum
    ) versions);
END
$$;
