"""From a task to a servable model: choose settings, learn each part, blend, calibrate."""
