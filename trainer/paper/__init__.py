"""The published method: surfels and a cubemap trained together from random points. It is the baseline."""
