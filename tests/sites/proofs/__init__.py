"""For each key that an import keeps, a proof that the copy behaves as the key says.

Each module is one made-up site, with the proofs that run on it. test_kept_keys.py runs them.
"""

import pkgutil

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{m.name}" for m in pkgutil.iter_modules(__path__)))
