"""The front end for visitors: one script tag, and the routes that it talks to."""
