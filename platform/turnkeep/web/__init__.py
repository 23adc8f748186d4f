"""What the API, the widget and the console share about HTTP."""
