"""Reflectors by name."""

# Linear Rec.709 reflectance, seen head on. With "auto" the trainer decides, and its report says how.
MATERIALS: dict[str, tuple[float, float, float] | None] = {
    "auto": None,
    "mirror": (1.0, 1.0, 1.0),
    "silver": (0.97, 0.96, 0.92),
    "aluminium": (0.91, 0.92, 0.92),
    "chrome": (0.55, 0.56, 0.55),
    "steel": (0.67, 0.64, 0.60),
    "gold": (1.0, 0.77, 0.34),
    "copper": (0.95, 0.64, 0.54),
    "paint": (0.04, 0.04, 0.04),
    "glass": (0.04, 0.04, 0.04),
}
