"""Asking quickly whether a plugin follows a protocol."""

from abc import ABCMeta
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    _ProtocolMeta = ABCMeta
else:
    _ProtocolMeta = type(Protocol)

_answers: dict[tuple[type, type], bool] = {}


class Ability(_ProtocolMeta):
    """The metaclass of a protocol whose answer to `isinstance` is kept for each class.

    Python 3.11 takes ten microseconds over each such question, which would be most of a small calibration.
    """

    def __instancecheck__(cls, instance: object) -> bool:
        if (key := (cls, type(instance))) not in _answers:
            _answers[key] = super().__instancecheck__(instance)
        return _answers[key]
