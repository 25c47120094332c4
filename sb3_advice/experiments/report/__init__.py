"""Statistics, figures and a page for a results folder."""
