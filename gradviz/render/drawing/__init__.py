"""The parts of the static SVG. Only plain attributes are used, so that any program can show it."""
