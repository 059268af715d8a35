"""Selection by quantum search."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from qgt.errors import ConfigError
from qgt.model import Scores, Selector, Site
from qgt.options import split_choice
from qgt.registry import installed
from qgt_plugins.subroutines.search import Search, search
from qgt_plugins.subroutines.search_oracles import NEEDS_A_CIRCUIT


class GroverSelector(Selector):
    """Keeps the `k` highest signed scores, or those above a threshold, as a search finds them.

    This is Algorithm 3; `Search` has the options. The search is random and may miss a key. In
    exact mode its draws depend on the query alone, so that a call can be repeated.
    """

    family = "qla"
    twin = "topk"
    cacheable = True
    example: ClassVar[Mapping[str, Any]] = {"k": 1}
    Options = Search

    def __init__(self, site: Site, options: Search) -> None:
        super().__init__(site, options)
        self.emulates = options.emulate
        self.twin_options = {"k": options.k, "threshold": options.threshold}
        if options.oracle == "coherent" and "scorer" in site.choices:
            scorer, _ = split_choice(site.choices["scorer"], "scorer")
            if getattr(installed().get("scorer", scorer), "family", None) == "classical":
                raise ConfigError(NEEDS_A_CIRCUIT)

    def forward(self, scores: Scores, visible: Tensor) -> Tensor:
        return search(scores, self.options, visible=visible, runner=self.site.runner).keep
