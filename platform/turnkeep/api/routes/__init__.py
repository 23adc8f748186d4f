"""Each module here has a `router`, which `api.root` mounts."""
