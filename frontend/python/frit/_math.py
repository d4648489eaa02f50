"""The functions of `math`, as a traced function sees them: a symbolic number stays symbolic."""

from typing import Any

REPLACEMENTS: dict[Any, Any] = {}
