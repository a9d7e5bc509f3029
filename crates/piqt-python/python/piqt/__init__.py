"""Teach robots from pixels with PI-QT-Opt. Importing this registers the `piqt/...` environments."""

from piqt import _piqt
from piqt.collector import Collector
from piqt.envs import Env, VectorEnv, explorer, register
from piqt.policy import Policy
from piqt.training import TrainingError, train

__all__ = ["Collector", "Env", "Policy", "TrainingError", "VectorEnv", "explorer", "train"]
__version__ = _piqt.VERSION

register()
