"""Other people's files to our tables."""
