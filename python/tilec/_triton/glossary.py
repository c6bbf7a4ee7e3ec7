"""Puts the compiler's errors about generated source into the user's terms."""


class Glossary:
    def __init__(self) -> None:
        self._objects: dict[str, str] = {}  # What each made-up module stands for.
        self._notes: dict[str, str] = {}  # For an error that has this name in it.

    def note_object(self, module: str, value: object) -> None:
        self._objects[module] = (
            f"the class '{value.__name__}'"
            if isinstance(value, type)
            else f"a value of type {type(value).__name__}"
        )

    def note_unusable(self, word: str, name: str, value: object) -> None:
        """`word` stands in the source for the user's `name`."""
        kind = type(value).__name__
        self._notes[word] = f"note: '{name}' is a value of type {kind}, which a kernel cannot use"

    def reword(self, error: str) -> str:
        notes = dict.fromkeys(note for word, note in self._notes.items() if f"'{word}'" in error)
        for module, meaning in self._objects.items():
            error = error.replace(f"the module '{module}'", meaning).replace(f"'{module}'", meaning)
        while "/./" in error:  # A second part of a file is spelled so.
            error = error.replace("/./", "/")
        return "\n".join([error, *notes])
