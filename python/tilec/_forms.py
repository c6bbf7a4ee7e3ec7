"""A kernel as it is compiled for the types of a call's arrays and the order of their axes."""

from collections.abc import Mapping, Sequence

from ._arrays import Place
from ._elements import Element
from ._errors import ArgumentError, CompileError
from ._native import Params
from ._program import Program
from ._strides import Order

# What a type constant with no default is taken for until a call gives it.
_STAND_INS = ("f32", "f16", "i32")
Definitions = tuple[tuple[str, str], ...]


def _with(program: Program, definitions: Definitions, kernel: str | None = None) -> Program:
    options = [("define", f"{name}={value}") for name, value in definitions]
    # The other kernels may not suit these, and the caller's constants may be only theirs.
    options += [("kernel", kernel), ("check-defines", "false")] if kernel else []
    return program.with_options(options)


def _hints(program: Program) -> list[list[str]]:
    """Compiled code has none."""
    text = program.code("hints", program.settings.named_target()) if program.sources else b""
    return [line.split() for line in text.decode().splitlines()]


def _open_types(program: Program) -> list[list[str]]:
    given = {(v or "").partition("=")[0] for option, v in program.options if option == "define"}
    return [hint for hint in _hints(program) if hint[2] != "whole" and hint[3] not in given]


def usual_program(program: Program) -> Program:
    """The program itself, unless a type constant of its has no default."""
    try:
        _ = program.interface
    except CompileError:
        unset = sorted({hint[3] for hint in _open_types(program) if hint[2] == "unset"})
        if not unset:
            raise
        errors = []
        for element in _STAND_INS:
            usual = _with(program, tuple((name, element) for name in unset))
            try:
                _ = usual.interface
                return usual
            except CompileError as error:
                errors.append(error)
        raise errors[0] from None
    return program


class Form:
    def __init__(self, program: Program, name: str, definitions: Definitions) -> None:
        self.program, self.name, self.definitions = program, name, definitions
        self.params: Params = program.interface[name]
        self._whole: set[str] | None = None

    def writes_whole(self, view: str) -> bool:
        if self._whole is None:
            self._whole = {h[1] for h in _hints(self.program) if h[::2] == [self.name, "whole"]}
        return view in self._whole


class Forms:
    """Threads that race may each make a form, and all get the same code."""

    def __init__(self, given: Program, usual: Program, name: str) -> None:
        self._given, self.usual = given, Form(usual, name, ())
        self._constants: dict[str, str] | None = None  # By the parameter whose type it is.
        self._forms: dict[Definitions, Form] = {}
        self._refused: set[tuple[Definitions, Place | None]] = set()

    def _form(self, definitions: Definitions) -> Form:
        if definitions not in self._forms:
            program = _with(self._given, definitions, self.usual.name)
            self._forms[definitions] = Form(program, self.usual.name, definitions)
        return self._forms[definitions]

    def _type_constants(self) -> dict[str, str]:
        if self._constants is None:
            hints = _open_types(self._given)
            self._constants = {hint[1]: hint[3] for hint in hints if hint[0] == self.usual.name}
        return self._constants

    def for_types(self, elements: Sequence[Element | None]) -> Form:
        """`elements` has None for each argument that is no array."""
        pairs = [(p, e) for p, e in zip(self.usual.params, elements, strict=True) if e]
        if all(param._element is element for param, element in pairs):
            return self.usual
        constants = self._type_constants()
        chosen: dict[str, tuple[str, Element]] = {}
        for param, element in pairs:
            if constant := constants.get(param.name):
                first, earlier = chosen.setdefault(constant, (param.name, element))
                if element is not earlier:
                    raise ArgumentError(
                        f"argument '{param.name}' holds {element.name}, but needs {earlier.name}, "
                        f"since it has the type {constant}, as '{first}' does"
                    )
        types = {constant: element.name for constant, (_, element) in chosen.items()}
        if types.items() <= self._usual_types().items():
            return self.usual  # The launch names the argument that is wrong.
        return self._form(tuple(sorted((self._usual_types() | types).items())))

    def _usual_types(self) -> dict[str, str]:
        constants = self._type_constants()
        return {constants[p.name]: p.type for p in self.usual.params if p.name in constants}

    def _if_it_compiles(self, definitions: Definitions, place: Place | None) -> Form | None:
        if (definitions, place) in self._refused or not self._given.sources:
            return None
        try:
            form = self._form(definitions)
            if place:
                form.program.prepare(place)
            return form
        except CompileError:
            self._refused.add((definitions, place))
            return None

    def for_orders(
        self, form: Form, orders: Mapping[str, Order], place: Place
    ) -> tuple[Form, dict[str, Order]]:
        """The form that takes the most of these views in their orders, and those that it takes."""
        types = form.definitions or tuple(sorted(self._usual_types().items()))
        wanted = {view: (f"{view}.order", str(order)) for view, order in orders.items()}
        taken = [view for view in orders if self._if_it_compiles((*types, wanted[view]), None)]
        found = taken and self._if_it_compiles((*types, *(wanted[v] for v in taken)), place)
        return (found, {view: orders[view] for view in taken}) if found else (form, {})
