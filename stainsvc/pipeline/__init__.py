"""The steps from a source to a published result, for one slide and for a batch."""
