"""The methods of a fit, by theme. They document and delegate; the work is done in `inference`."""
