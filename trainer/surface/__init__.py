"""The smooth surface of the reflector: a cubic B-spline's zero set."""
