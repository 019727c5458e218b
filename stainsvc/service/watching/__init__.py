"""Watched folders, which are scanned and reconciled with the catalog. docs/watching.md is their manual."""
