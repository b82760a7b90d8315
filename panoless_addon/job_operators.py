# mypy: disable-error-code="valid-type"
"""The operators that start and stop subprocesses. With a window they return at once; without one they block."""

import bpy

from ..formats.errors import PanoLessError
from . import running, trainer_setup
from .operator_base import Reporting
from .running import Task


class StartsJob(Reporting):
    @classmethod
    def poll(cls: type[bpy.types.Operator], context: bpy.types.Context) -> bool:
        cls.poll_message_set("Another PanoLess job is running")
        return not running.busy()

    def plan(self, task: Task, context: bpy.types.Context) -> None:
        raise NotImplementedError

    def act(self: bpy.types.Operator, context: bpy.types.Context) -> str:
        task = Task()
        try:
            self.plan(task, context)
            job = running.start(task)
        except BaseException:
            task.cleanup.close()
            raise
        for warning in job.warnings:
            self.report({"WARNING"}, warning)
        if job.state == "failed":
            raise PanoLessError(f"{job.error} Log: {job.log}")
        return task.outcome


class PANOLESS_OT_reconstruct_environment(StartsJob, bpy.types.Operator):
    """Recover the surroundings from their reflection, and light the scene with them in a new world"""

    bl_idname = "panoless.reconstruct_environment"
    bl_label = "Reconstruct Environment"
    bl_options = {"UNDO"}

    capture: bpy.props.StringProperty(
        description="A video, photos or a capture, in place of the sidebar's source", options={"SKIP_SAVE", "HIDDEN"}
    )

    def plan(self, task: Task, context: bpy.types.Context) -> None:
        from . import tasks

        tasks.plan_reconstruction(task, context, self.capture)


class PANOLESS_OT_render_dataset(StartsJob, bpy.types.Operator):
    """Render the reflector along the arc, with normals, depth and the true surroundings. The scene is not changed"""

    bl_idname = "panoless.render_dataset"
    bl_label = "Render Dataset"

    def plan(self, task: Task, context: bpy.types.Context) -> None:
        from . import tasks

        tasks.plan_dataset(task, context)


class PANOLESS_OT_draw_box(StartsJob, bpy.types.Operator):
    """Show the first frame and drag a box around the shiny object, if the wrong thing is found automatically"""

    bl_idname = "panoless.draw_box"
    bl_label = "Draw Box"

    def plan(self, task: Task, context: bpy.types.Context) -> None:
        from . import tasks

        tasks.plan_box(task, context)


class PANOLESS_OT_set_up_trainer(StartsJob, bpy.types.Operator):
    """Download PyTorch and the trainer's other packages (up to 3 GB) into a Python environment of its own"""

    bl_idname = "panoless.set_up_trainer"
    bl_label = "Set Up Trainer"

    def plan(self, task: Task, context: bpy.types.Context) -> None:
        if trainer_setup.preferences().python:
            raise PanoLessError("The preferences name an interpreter; clear it to use the add-on's own environment.")
        extras = trainer_setup.chosen_extras()
        task.steps = trainer_setup.install_steps(extras)
        task.deliver = lambda: trainer_setup.finish_install(extras)


class PANOLESS_OT_check_trainer(StartsJob, bpy.types.Operator):
    """Ask the trainer which Python, device and packages it has"""

    bl_idname = "panoless.check_trainer"
    bl_label = "Check Trainer"

    def plan(self, task: Task, context: bpy.types.Context) -> None:
        def deliver() -> str:
            if not trainer_setup.last_diagnosis():
                raise PanoLessError("That program did not answer as the trainer; name a Python interpreter.")
            return "The trainer is ready."

        task.steps = [trainer_setup.doctor_step(trainer_setup.trainer_command())]
        task.deliver = deliver


class PANOLESS_OT_cancel(Reporting, bpy.types.Operator):
    """Stop the running job and delete its unfinished files"""

    bl_idname = "panoless.cancel"
    bl_label = "Cancel"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return running.job is not None and running.job.state == "running"

    def act(self, context: bpy.types.Context) -> None:
        if running.job:
            running.job.cancel()


CLASSES = (
    PANOLESS_OT_reconstruct_environment,
    PANOLESS_OT_render_dataset,
    PANOLESS_OT_draw_box,
    PANOLESS_OT_set_up_trainer,
    PANOLESS_OT_check_trainer,
    PANOLESS_OT_cancel,
)
