"""No confinement: commands run on this machine, as the user."""

from loopscore.environments.base import Environment


class Host(Environment):
    confines = False
