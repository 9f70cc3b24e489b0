"""Shows a Diagnosis: as text, as a picture, as a widget and as a page."""
