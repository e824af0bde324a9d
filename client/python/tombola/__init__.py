"""Tombola: logits in, tokens out.

The same logits, settings and seed give the same tokens on any hardware, in any batch, embedded or
served.

    tokens = tombola.sample(logits, temperature=0.8, top_p=[0.9, 0.5], seed=[1, 2])

A `Sampler` keeps sequences from one step to the next. `tombola.transformers` plugs into `generate`.
"""

import pkgutil

from . import _interpreter  # noqa: F401
from ._native import DRAW_VERSION, VERSION
from .errors import (
    BadFileError,
    BadLogitsError,
    DeviceFailedError,
    Error,
    InvalidArgumentError,
    LimitExceededError,
    NeedsWholeRowError,
    NothingLeftError,
    OutOfMemoryError,
    StartAgainError,
    Status,
    UnavailableError,
    UnknownSequenceError,
    UnknownTrieError,
    UnsupportedError,
    WrongPositionError,
)
from .filters import Filter, FilterInfo
from .results import Ending, Finish, Results
from .sampler import DeviceBuffer, Options, Pending, Sampler, sample
from .sequences import Add, Append, Change, Drop, Fork, State, Truncate, Update
from .settings import SETTINGS, SettingInfo, Settings, SettingValues, parse_setting
from .shards import Exchange
from .speculation import Constraint, Emitted, Forward, Model, Speculation
from .steps import Kind, Probabilities, Sparse, StepParts, pack_masks
from .tries import NO_NODE, Transition, Trie, TrieInfo, TrieItem, TrieLevel, TrieListing

__version__ = VERSION

# protoc writes the schema's stubs to a folder tombola/v1, which this package would otherwise hide.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "DRAW_VERSION",
    "NO_NODE",
    "SETTINGS",
    "Add",
    "Append",
    "BadFileError",
    "BadLogitsError",
    "Change",
    "Constraint",
    "DeviceBuffer",
    "DeviceFailedError",
    "Drop",
    "Emitted",
    "Ending",
    "Error",
    "Exchange",
    "Filter",
    "FilterInfo",
    "Finish",
    "Fork",
    "Forward",
    "InvalidArgumentError",
    "Kind",
    "LimitExceededError",
    "Model",
    "NeedsWholeRowError",
    "NothingLeftError",
    "Options",
    "OutOfMemoryError",
    "Pending",
    "Probabilities",
    "Results",
    "Sampler",
    "SettingInfo",
    "SettingValues",
    "Settings",
    "Sparse",
    "Speculation",
    "StartAgainError",
    "State",
    "Status",
    "StepParts",
    "Transition",
    "Trie",
    "TrieInfo",
    "TrieItem",
    "TrieLevel",
    "TrieListing",
    "Truncate",
    "UnavailableError",
    "UnknownSequenceError",
    "UnknownTrieError",
    "UnsupportedError",
    "Update",
    "WrongPositionError",
    "pack_masks",
    "parse_setting",
    "sample",
]
