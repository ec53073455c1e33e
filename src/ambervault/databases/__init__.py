"""Row changes and conditional repairs, in SQLite and in PostgreSQL."""
