"""What can be done with jobs, for the API, the pages, the watchers and the commands alike."""
