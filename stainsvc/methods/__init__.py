"""The plugin contract, the plugin registry and templates."""
