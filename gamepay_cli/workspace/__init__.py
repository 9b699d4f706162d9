"""Our own files: storage, transactions, tables, manifests and the lock."""
