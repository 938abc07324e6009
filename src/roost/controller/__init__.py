"""The controller: on each tick it queries the pool, plans, records its intent and acts."""
