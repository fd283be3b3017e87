CREATE SCHEMA sluis_files;
CREATE TABLE sluis_files.files (
    run text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    content bytea NOT NULL
);
CREATE TABLE sluis_files.format (
    version bigint NOT NULL
);
CREATE TABLE sluis_files.owners (
    name text NOT NULL COLLATE pg_catalog."C",
    charged_bytes bigint NOT NULL
);
CREATE TABLE sluis_files.runs (
    id text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    confidential_source text NOT NULL COLLATE pg_catalog."C",
    charged_bytes bigint NOT NULL,
    expires_ms bigint NOT NULL
);
INSERT INTO sluis_files.files VALUES ('01a2ae3ae3c179556f4f1ce77e64f1e3', 'f', '\x6b657074');
INSERT INTO sluis_files.format VALUES (1);
INSERT INTO sluis_files.owners VALUES ('token:e5a38cdd542dd978a37288dd96f1dfa6', 36868);
INSERT INTO sluis_files.runs VALUES ('01a2ae3ae3c179556f4f1ce77e64f1e3', 'token:e5a38cdd542dd978a37288dd96f1dfa6', 'confidential', 36868, 4102444800000);
ALTER TABLE ONLY sluis_files.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (run, name);
ALTER TABLE ONLY sluis_files.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (version);
ALTER TABLE ONLY sluis_files.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sluis_files.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
CREATE INDEX runs_by_expiry ON sluis_files.runs USING btree (expires_ms);
CREATE INDEX runs_by_owner ON sluis_files.runs USING btree (owner, expires_ms, id);
