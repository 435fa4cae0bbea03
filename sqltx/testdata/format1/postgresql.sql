CREATE TABLE rocketmq_meta (
    id integer NOT NULL,
    format_version integer NOT NULL,
    pruned_until bigint NOT NULL
);
CREATE TABLE rocketmq_records (
    message_id character varying(255) NOT NULL COLLATE pg_catalog."C",
    consumer_group character varying(255) NOT NULL COLLATE pg_catalog."C",
    outcome character varying(8) NOT NULL,
    recorded_at bigint NOT NULL
);
INSERT INTO rocketmq_meta VALUES (1, 1, 1798692870457);
INSERT INTO rocketmq_records VALUES ('C0000202662B7DE257AF9B8C6A790001', '', 'commit', 1798692870780);
INSERT INTO rocketmq_records VALUES ('7F0000010001000000000000000000AA', '', 'rollback', 1798692870782);
INSERT INTO rocketmq_records VALUES ('7F0000010001000000000000000000BB', 'billing', 'commit', 1798692870785);
ALTER TABLE ONLY rocketmq_meta
    ADD CONSTRAINT rocketmq_meta_pkey PRIMARY KEY (id);
ALTER TABLE ONLY rocketmq_records
    ADD CONSTRAINT rocketmq_records_pkey PRIMARY KEY (message_id, consumer_group);
CREATE INDEX rocketmq_records_by_time ON rocketmq_records USING btree (recorded_at);
