"""APEL accounting: the ledger of finished grid jobs, and the messages made from it."""
