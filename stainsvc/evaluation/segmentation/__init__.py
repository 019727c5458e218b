"""Whether normalizing and augmenting help a segmenter on sites that it never saw."""
