"""Which class on the map answers to which in a reference or a field record."""

from collections.abc import Sequence

from ..errors import InputError
from ..jobs.feedback import Feedback
from .fields import key


def _stem(name: str) -> str:
    return "".join(filter(str.isalnum, key(name))).removesuffix("s")


def pair_classes(
    mapped: Sequence[str], recorded: Sequence[str], source: str, feedback: Feedback
) -> list[str]:
    """Return the recorded names, each spelled as on the map if the map has it."""
    spelling = {key(name): name for name in mapped}
    if not recorded or any(key(name) in spelling for name in recorded):
        stems = {_stem(name): name for name in mapped}
        for name in recorded:
            if key(name) not in spelling and _stem(name) in stems:
                raise InputError(
                    f"'{name}' in {source} looks like the map's class '{stems[_stem(name)]}'. "
                    "Spell it the same way, or give it a clearly different name."
                )
        return [spelling.get(key(name), name) for name in recorded]
    if len(mapped) == len(recorded) == 1:
        feedback.warning(f"Taking '{recorded[0]}' in {source} as the map's class '{mapped[0]}'.")
        return list(mapped)
    raise InputError(
        f"The classes in {source} ({', '.join(recorded)}) are not those of the map "
        f"({', '.join(mapped)}). Rename them, choose another class field, or set 'Ignore classes'."
    )
