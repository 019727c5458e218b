"""QuPath projects, path maps and the Groovy script."""
