"""The store's format. Migration N takes a store from version N to N + 1; a released one is never edited."""

MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY,
            folder BLOB NOT NULL,
            workspace BLOB NOT NULL,
            model TEXT NOT NULL DEFAULT '',
            model_named_for TEXT NOT NULL DEFAULT '',
            mode TEXT NOT NULL DEFAULT '',
            thinking TEXT NOT NULL DEFAULT '',
            datasource TEXT NOT NULL DEFAULT '',
            title TEXT NOT NULL DEFAULT '',
            named_hosts TEXT NOT NULL DEFAULT '',
            max_cost REAL,
            shared_up_to INTEGER NOT NULL DEFAULT 0,
            agent TEXT NOT NULL DEFAULT '',
            parent TEXT REFERENCES sessions ON DELETE CASCADE,
            head INTEGER,
            created REAL NOT NULL,
            updated REAL NOT NULL
        )""",
        "CREATE INDEX sessions_by_folder ON sessions (folder, updated)",
        "CREATE INDEX sessions_by_parent ON sessions (parent)",
        "CREATE INDEX sessions_by_workspace ON sessions (workspace, updated)",
        """CREATE TABLE entries (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            parent INTEGER,
            kind TEXT NOT NULL,
            is_copy INTEGER NOT NULL,
            created REAL NOT NULL,
            body TEXT NOT NULL
        )""",
        "CREATE INDEX entries_by_session ON entries (session, id, parent, kind)",
        # What was said, case-folded. Apart from the entries, so that a search does not read tools' output.
        "CREATE TABLE passages (session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, text TEXT NOT NULL)",
        "CREATE INDEX passages_by_session ON passages (session)",
        """CREATE TABLE labels (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            entry INTEGER NOT NULL,
            label TEXT NOT NULL,
            PRIMARY KEY (session, entry)
        )""",
        # See `changes.Change` for these columns, and `versions` for what `before` and `after` hold.
        """CREATE TABLE changes (
            id INTEGER PRIMARY KEY,
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            turn INTEGER NOT NULL,
            entry INTEGER NOT NULL,
            path BLOB NOT NULL,
            before TEXT NOT NULL,
            after TEXT NOT NULL,
            in_buffer INTEGER NOT NULL,
            is_certain INTEGER NOT NULL,
            is_applied INTEGER NOT NULL
        )""",
        "CREATE INDEX changes_by_session ON changes (session)",
        # The changes that were applied at an entry, where those are not just the ones on its branch. A JSON list.
        """CREATE TABLE baselines (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            entry INTEGER NOT NULL,
            changes TEXT NOT NULL,
            PRIMARY KEY (session, entry)
        )""",
        """CREATE TABLE contents (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            hash TEXT NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (session, hash)
        )""",
        # The version of a file up to which the user has accepted a turn's changes.
        """CREATE TABLE kept (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            turn INTEGER NOT NULL,
            path BLOB NOT NULL,
            version TEXT NOT NULL,
            PRIMARY KEY (session, turn, path)
        )""",
        # The workspace before a turn's first command. It is settled once its changes have been worked out.
        """CREATE TABLE snapshots (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            turn INTEGER NOT NULL,
            entry INTEGER NOT NULL,
            tree TEXT NOT NULL,
            left_out TEXT NOT NULL,
            is_settled INTEGER NOT NULL,
            PRIMARY KEY (session, turn)
        )""",
        # See `ledger.Row`.
        """CREATE TABLE ledger (
            id INTEGER PRIMARY KEY,
            session TEXT NOT NULL,
            folder BLOB NOT NULL,
            entry INTEGER,
            kind TEXT NOT NULL,
            model TEXT NOT NULL,
            input INTEGER NOT NULL,
            cache_read INTEGER NOT NULL,
            cache_write INTEGER NOT NULL,
            output INTEGER NOT NULL,
            is_estimated INTEGER NOT NULL,
            prices TEXT,
            dollars REAL,
            payer TEXT NOT NULL,
            loop TEXT,
            created REAL NOT NULL
        )""",
        "CREATE INDEX ledger_by_session ON ledger (session)",
        "CREATE INDEX ledger_by_payer ON ledger (payer)",
        "CREATE INDEX ledger_by_loop ON ledger (loop, created) WHERE loop IS NOT NULL",
        # See `loops.Loop` and `loops.Run`.
        """CREATE TABLE loops (
            id TEXT PRIMARY KEY,
            session TEXT NOT NULL,
            workspace BLOB NOT NULL,
            prompt TEXT NOT NULL,
            is_typed INTEGER NOT NULL,
            is_private INTEGER NOT NULL,
            agent TEXT NOT NULL,
            interval REAL NOT NULL,
            next_fire REAL NOT NULL,
            since REAL NOT NULL,
            state TEXT NOT NULL,
            reason TEXT NOT NULL
        )""",
        "CREATE INDEX loops_by_workspace ON loops (workspace, state)",
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY,
            loop TEXT NOT NULL REFERENCES loops,
            due REAL NOT NULL,
            started REAL NOT NULL,
            result TEXT NOT NULL,
            text TEXT NOT NULL DEFAULT '',
            needs_announcing INTEGER NOT NULL DEFAULT 0,
            finish_order INTEGER UNIQUE
        )""",
        "CREATE INDEX runs_by_loop ON runs (loop)",
        """CREATE TABLE handles (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            provider TEXT NOT NULL,
            handle TEXT NOT NULL,
            entry INTEGER NOT NULL,
            PRIMARY KEY (session, provider)
        )""",
        # See `cells.CellRecord`.
        """CREATE TABLE cells (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL,
            token TEXT NOT NULL,
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            parent INTEGER,
            last INTEGER,
            inputs TEXT NOT NULL,
            loops TEXT NOT NULL,
            prelude TEXT NOT NULL,
            outdated TEXT NOT NULL
        )""",
        "CREATE INDEX cells_by_key ON cells (key)",
        "CREATE INDEX cells_by_session ON cells (session)",
        "CREATE TABLE threads (id TEXT PRIMARY KEY, session TEXT NOT NULL)",
        "CREATE TABLE menus (source TEXT PRIMARY KEY, fetched REAL NOT NULL, body TEXT NOT NULL)",
        "CREATE TABLE memories (id INTEGER PRIMARY KEY, workspace TEXT NOT NULL, text TEXT NOT NULL)",
        """CREATE TABLE glossary (
            workspace TEXT NOT NULL,
            datasource TEXT NOT NULL,
            name TEXT NOT NULL,
            meaning TEXT NOT NULL,
            query TEXT NOT NULL,
            PRIMARY KEY (workspace, datasource, name)
        )""",
        "CREATE TABLE catalogue (model TEXT PRIMARY KEY, edition TEXT NOT NULL, body TEXT NOT NULL)",
        """CREATE TABLE projects (
            workspace TEXT PRIMARY KEY,
            last_model TEXT,
            configured_model TEXT,
            trusted_digests TEXT NOT NULL DEFAULT ''
        )""",
        "CREATE TABLE rules (workspace TEXT NOT NULL, rule TEXT NOT NULL, PRIMARY KEY (workspace, rule))",
    ],
    # What files held is in the history from here on. `upgrade.py` moves it there before these run.
    [
        "ALTER TABLE changes ADD COLUMN base TEXT",
        """INSERT INTO changes (session, turn, entry, path, before, after, in_buffer, is_certain, is_applied, base)
            SELECT session, turn, entry, path, after, after, in_buffer, is_certain, is_applied, version FROM kept
            JOIN (SELECT *, max(id) FROM changes WHERE is_applied GROUP BY session, turn, path)
            USING (session, turn, path)""",
        # What a turn did that cannot be undone, as a sentence. `/undo` stops at it once, and sets `is_passed`.
        """CREATE TABLE gaps (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            turn INTEGER NOT NULL,
            text TEXT NOT NULL,
            is_passed INTEGER NOT NULL,
            PRIMARY KEY (session, turn, text)
        )""",
        "INSERT INTO gaps SELECT session, turn, left_out, 1 FROM snapshots WHERE left_out != ''",
        "DROP TABLE contents",
        "DROP TABLE kept",
        "DROP TABLE snapshots",
        "ALTER TABLE sessions ADD COLUMN named_paths TEXT NOT NULL DEFAULT '[]'",
        # See `folders.Identity`. The last two columns are set only for a `folders.Predecessor`.
        """CREATE TABLE folders (
            path BLOB NOT NULL,
            inode TEXT NOT NULL,
            stamp TEXT NOT NULL,
            replaced REAL,
            notes TEXT
        )""",
        "CREATE UNIQUE INDEX folders_by_path ON folders (path, replaced IS NULL)",
        "CREATE INDEX folders_by_inode ON folders (inode)",
        # The folder that the cell's key was made from, if its session has moved since.
        "ALTER TABLE cells ADD COLUMN made_in BLOB",
    ],
]
