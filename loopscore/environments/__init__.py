"""Environments, by their `type`."""

from loopscore.environments.base import Environment
from loopscore.environments.bubblewrap import Bubblewrap
from loopscore.environments.container import Container
from loopscore.environments.host import Host
from loopscore.plugins import PluginTable

ENVIRONMENTS = PluginTable(
    "loopscore.environments", Environment, {"host": Host, "bubblewrap": Bubblewrap, "container": Container}
)
