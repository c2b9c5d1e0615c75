"""The way from private rows to a result: the gate, the ledger, the noise and the store."""
