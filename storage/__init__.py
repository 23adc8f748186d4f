"""What agents remember: notes, state, the store, files, datasets and knowledge."""
