-- wm_panes. A session is shown as a pane with one group.

CREATE FUNCTION wm_catalog.panes_of(rollup regclass)
	RETURNS TABLE (pane_start timestamptz, pane_end timestamptz, events bigint, bytes bigint,
		blocks bigint[], changed_at timestamptz)
	AS 'MODULE_PATHNAME', 'wm_sql_panes_of' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED ROWS 100;
COMMENT ON FUNCTION wm_catalog.panes_of IS 'the stored panes of a rollup, bundled or not';

CREATE OR REPLACE FUNCTION wm_catalog.pane_groups(rollup regclass, pane_start timestamptz) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_pane_groups' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.pane_groups IS 'the number of groups in a pane';

CREATE OR REPLACE FUNCTION wm_catalog.block_in_memory(stream_id integer, block_id bigint) RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_block_in_memory' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.block_in_memory IS 'whether a block has a copy in shared memory';

CREATE OR REPLACE VIEW @extschema@.wm_panes WITH (security_barrier) AS
SELECT r.relid AS rollup, p.*
FROM wm_catalog.rollup r
	JOIN wm_catalog.stream s ON s.id = r.stream_id
	CROSS JOIN LATERAL (
		SELECT n.pane_start, n.pane_end, wm_catalog.pane_groups(r.relid, n.pane_start) AS groups,
			n.events, n.bytes,
			(SELECT pg_catalog.bool_and(wm_catalog.block_in_memory(s.id, k.id))
			 FROM pg_catalog.unnest(n.blocks) k (id)) AS in_memory,
			n.changed_at AS last_event_at
		FROM wm_catalog.panes_of(r.relid) n
		UNION ALL
		SELECT o.session_start, o.session_end, 1, o.events,
			pg_catalog.octet_length(o.data) + (
				-- The session's layers, under the key that src/storage/layers.c gives them.
				SELECT coalesce(pg_catalog.sum(k.bytes), 0) FROM wm_catalog.block k
				WHERE k.rollup_id = -2147483648 AND k.pane_start = '2000-01-01 00:00Z' AND k.run = 0
					AND k.id = ANY (o.layers)),
			false, o.changed_at
		FROM wm_catalog.session o
		WHERE o.rollup_id = r.id AND o.forget_at > '-infinity') p
WHERE r.id > 0 AND (wm_catalog.may_see(r.relid) OR wm_catalog.owns(s.relid));
COMMENT ON VIEW @extschema@.wm_panes IS
	'each pane and session that is not yet final, as of the last flush';
