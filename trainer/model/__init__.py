"""The forward model that every stage calls. `docs/maths.md` derives it."""
