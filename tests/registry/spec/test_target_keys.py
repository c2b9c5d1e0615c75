"""A key of [data] that is named after a kind of target selects that kind."""

from types import SimpleNamespace

import attrs
import jsonschema
import pytest

import hedgerow
from hedgerow.spec.editor_schema import json_schema
from hedgerow_core import HedgerowError, hookimpl
from hedgerow_plugins.targets.number import Number
from samples import spec


@attrs.frozen
class Capped(Number):
    column: str
    strict: bool = False


REGISTRY = hedgerow.Registry({"capped": SimpleNamespace(hedgerow_targets=hookimpl(lambda: {"capped": Capped}))})


def document(**keys):
    plain = spec(classes=0)
    return plain | {"data": plain["data"] | keys}


@pytest.mark.parametrize(
    ("value", "kind"), [("cap", Capped("cap")), ({"column": "c", "strict": True}, Capped("c", True))]
)
def test_the_value_is_the_first_option_or_all_of_them(value, kind):
    assert hedgerow.build(document(capped=value), REGISTRY).spec.data.target_type == kind
    jsonschema.validate(document(capped=value), json_schema(REGISTRY))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"caped": "cap"}, "data.caped: unknown key; .*capped"),
        ({"capped": "cap", "target_type": "number"}, "capped sets target_type, which is set already"),
        ({"number": "cap"}, "number takes no value"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(HedgerowError, match=message):
        hedgerow.build(document(**keys), REGISTRY)
