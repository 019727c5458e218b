"""The catalog's Alembic migrations. `stainsvc.catalog.migrating` runs them."""
