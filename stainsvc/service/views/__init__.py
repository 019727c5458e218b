"""What the API answers with. The client reads these too, so nothing numerical is imported here."""
