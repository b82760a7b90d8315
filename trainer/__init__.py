"""Capture in, result out. `trainer.reconstruct` runs the stages; nothing here imports bpy."""

import os

# Torch, BLAS and our kernels take turns on the same cores, so the idle ones' threads must sleep, not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
