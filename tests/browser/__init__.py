"""A package, so that its browser and server are shut down before other tests run."""
