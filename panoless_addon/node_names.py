"""The nodes of a recovered world that the sidebar shows. Saved files depend on these names."""

import bpy

ROTATION = "Rotation"
ENVIRONMENT = "Environment"
VISIBILITY = "Visibility"
FILL_HDRI = "Fill HDRI"
MASK = "Visibility Mask"
TINT = "Tint"
STRENGTH = "Strength"
SUN = "Without Sun"

# A Mix node has an A, a B and a result for each data type. These index its colour ones.
MIX_A, MIX_B, MIX_RESULT = 6, 7, 2


def is_recovered(world: bpy.types.World | None) -> bool:
    """Whether the add-on made this world, and it still has the nodes that it was given."""
    needed = (ROTATION, ENVIRONMENT, VISIBILITY, FILL_HDRI, MASK, TINT, STRENGTH)
    return bool(world and world.node_tree and all(name in world.node_tree.nodes for name in needed))
