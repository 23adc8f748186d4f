"""One module per command. Adding a file here adds the command."""
