"""The contracts that every source and target must pass, as classes of pytest tests.

Subclass `SourceContract` or `TargetContract` in a test file, and give it the one fixture that it
asks for. docs/guides/writing-a-connector.md has an example.
"""

from clearwell.common.errors import missing_extra

try:
    import pytest
except ImportError:
    raise missing_extra("testing", "clearwell.testing") from None

pytest.register_assert_rewrite(f"{__name__}.source_contract", f"{__name__}.target_contract")

from clearwell.testing.source_contract import SourceContract, Upstream  # noqa: E402
from clearwell.testing.target_contract import Destination, TargetContract  # noqa: E402

__all__ = ["Destination", "SourceContract", "TargetContract", "Upstream"]
