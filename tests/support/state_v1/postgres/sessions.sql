CREATE SCHEMA sluis_sessions;
CREATE TABLE sluis_sessions.files (
    session text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    bytes bigint NOT NULL,
    modified_ms bigint NOT NULL,
    sha256 text NOT NULL COLLATE pg_catalog."C",
    content bytea NOT NULL
);
CREATE TABLE sluis_sessions.format (
    version bigint NOT NULL
);
CREATE TABLE sluis_sessions.replicas (
    id text NOT NULL COLLATE pg_catalog."C",
    url text NOT NULL COLLATE pg_catalog."C",
    pin text NOT NULL COLLATE pg_catalog."C",
    expires_ms bigint NOT NULL
);
CREATE TABLE sluis_sessions.sessions (
    id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    credential text NOT NULL COLLATE pg_catalog."C",
    keeps_variables bigint NOT NULL,
    created_ms bigint NOT NULL,
    ttl_s bigint NOT NULL,
    expires_ms bigint NOT NULL,
    runs bigint NOT NULL,
    has_inputs bigint NOT NULL,
    confidential_source text NOT NULL COLLATE pg_catalog."C",
    marked_by text NOT NULL COLLATE pg_catalog."C",
    home text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE sluis_sessions.sources (
    session text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    record_id text NOT NULL COLLATE pg_catalog."C"
);
INSERT INTO sluis_sessions.files VALUES ('c442e4f60cac533a1e82c00cf4e63e49', 'a/é', 2, 1798219424793, '06eb7d6a69ee19e5fbdf749018d3d2abfa04bcbd1365db312eb86dc7169389b8', '\x00ff');
INSERT INTO sluis_sessions.format VALUES (1);
INSERT INTO sluis_sessions.sessions VALUES ('c442e4f60cac533a1e82c00cf4e63e49', 'analyst', 'analyst', 0, 1798219424766, 3600, 4102444800000, 1, 1, '', '', '');
INSERT INTO sluis_sessions.sources VALUES ('c442e4f60cac533a1e82c00cf4e63e49', 'public', '01a2ae3ae446461d6aa68c0194ed2b26');
ALTER TABLE ONLY sluis_sessions.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (session, path);
ALTER TABLE ONLY sluis_sessions.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (version);
ALTER TABLE ONLY sluis_sessions.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sluis_sessions.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sluis_sessions.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (session, source);
CREATE INDEX sessions_by_expiry ON sluis_sessions.sessions USING btree (expires_ms);
CREATE INDEX sessions_by_key ON sluis_sessions.sessions USING btree (key);
