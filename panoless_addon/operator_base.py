"""How every operator reports."""

import bpy

from ..formats.errors import PanoLessError


class Reporting:
    """A mix-in that turns a problem which the user can fix into one line, with no traceback."""

    def act(self, context: bpy.types.Context) -> str | None:
        """Do the work, and return what to tell the user."""
        raise NotImplementedError

    def execute(self: bpy.types.Operator, context: bpy.types.Context) -> set[str]:
        try:
            outcome = self.act(context)
        except (PanoLessError, OSError) as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        if outcome:
            self.report({"INFO"}, outcome)
        return {"FINISHED"}
