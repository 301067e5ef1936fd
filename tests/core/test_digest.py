"""Stored identities are of listed values, so the classes that hold those can change."""

import hashlib
from dataclasses import dataclass, fields, replace
from enum import StrEnum

import numpy as np
import pytest
from hypothesis import given, strategies as st

from egeria_al.core.digest import NamedValues, digest
from egeria_al.features import recipe
from egeria_al.features.tiling import Tiling
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions

plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def renamed_and_extended(value):
    """The same value in a class with another name and one more field."""

    @dataclass(frozen=True)
    class Later(type(value)):
        added_later: int = 7

    return Later(**{field.name: getattr(value, field.name) for field in fields(value)})


@given(st.lists(plain_values, max_size=3))
def test_plain_values_are_spelled_as_format_1_did(values):
    assert digest(*values) == hashlib.sha256(repr(tuple(values)).encode()).hexdigest()[:12]


def test_a_record_is_spelled_by_its_own_names():
    assert digest(NamedValues("A", b=(1,), c="d")) == hashlib.sha256(b"(A(b=(1,), c='d'),)").hexdigest()[:12]


def test_an_object_is_refused_and_a_kind_of_number_or_text_is_plain():
    with pytest.raises(TypeError, match="not a ReadOptions"):
        digest([ReadOptions()])
    assert digest(np.float64(0.5), StrEnum("Kind", ["drep"]).drep) == digest(0.5, "drep")


def test_a_models_id_outlives_new_names_and_fields(model):
    artifact = model
    later = {name: renamed_and_extended(getattr(artifact, name)) for name in ("spec", "options", "training")}
    assert replace(artifact, **later).id == model.id
    assert digest(later["spec"].identity) == digest(artifact.spec.identity)


def test_the_cache_key_outlives_a_new_field(image):
    read = inspect_image(image, ReadOptions())
    usual = recipe.Recipe.named("context", 16, read.bands)
    assert Tiling.of(renamed_and_extended(read), usual, 16).key == Tiling.of(read, usual, 16).key
