"""What is run to time a feature, in terms that every interface takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

import tombola
from survey.sizes import Tokens

#: The keyword arguments of a step; with `begin`, of a sharded one.
Parts = dict[str, Any]
#: The name that a script's catalog is put under.
TRIE = "catalog"


@dataclass
class Script:
    #: Not timed. The sequences are dropped after the last step.
    setup: Sequence[tombola.Add]
    steps: Sequence[Parts]
    #: What a step has to read besides its rows and masks.
    reads: Sequence[NDArray[Any]] = ()
    #: Follows each step, and is not timed.
    undo: Sequence[tombola.Change] = field(default_factory=list)
    catalog: Tokens | None = None

    def settings_given(self) -> set[str]:
        return {name for add in self.setup if add.settings for name in add.settings.as_dict()}
