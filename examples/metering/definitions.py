"""What mergeq keeps: one stream of calls, and the two tables that it adds them up into."""

CALLS = {
    # Events that agree in all three fields count once. Customers choose their request ids,
    # so an id alone would let one cancel another's call, or send new prompts for free.
    "id": ["customer", "request_id", "digest"],
    # A bill runs its own update. This one keeps the backlog short between bills.
    "auto_update": {"at_depth": 1000},
}

# The quota has its own table because a pending read returns one row, by its whole key.
MONTHLY_USAGE = {
    "stream": "calls",
    "key": ["customer", "month"],
    "columns": [
        {"name": "customer", "type": "text"},
        {"name": "month", "type": "date", "from": "time", "bucket": "month"},
        {"name": "tokens", "type": "int", "merge": "sum", "required": True},
    ],
}

BILL_LINES = {
    "stream": "calls",
    "key": ["customer", "month", "model"],
    "columns": [
        {"name": "customer", "type": "text"},
        {"name": "month", "type": "date", "from": "time", "bucket": "month"},
        {"name": "model", "type": "text"},
        {"name": "calls", "type": "int", "merge": "count"},
        {"name": "tokens", "type": "int", "merge": "sum", "required": True},
        {"name": "cost", "type": "decimal", "merge": "sum", "required": True},
    ],
}
