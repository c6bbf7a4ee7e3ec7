"""A kernel as an operator of PyTorch's, which its tracers and its autograd can see.

A plain call goes round the operator, which would take several times as long as the launch.
"""

import functools
import hashlib
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _outputs
from ._arrays import library_of
from ._errors import ArgumentError
from ._native import Param
from ._shortcuts import Shortcut

if TYPE_CHECKING:
    from ._kernel import Kernel

kernels = weakref.WeakValueDictionary[int, "Kernel"]()  # All that are alive, by id.
_operators: dict[str, Any] = {}  # PyTorch keeps each for good.
_registering = threading.RLock()


def as_result(outputs: Sequence[Any]) -> Any:
    return None if not outputs else outputs[0] if len(outputs) == 1 else tuple(outputs)


def _as_outputs(result: Any) -> tuple[Any, ...]:
    return () if result is None else result if isinstance(result, tuple) else (result,)


def add_to_shortcut(shortcut: Shortcut) -> None:
    """It must come first, since a fake tensor has no address to read."""
    modes = shortcut.refer_to(sys.modules["torch"]._C._len_torch_dispatch_stack)
    shortcut.do(f"if {modes}(): return None")


def is_needed(kernel: "Kernel", args: Sequence[Any]) -> bool:
    """Whether PyTorch is tracing, or must differentiate, a call outside Dynamo."""
    if not (torch := sys.modules.get("torch")):
        return False
    if not (is_traced := torch._C._len_torch_dispatch_stack()) and not kernel._backward:
        return False
    arrays = [v for p, v in zip(kernel.params, args, strict=True) if p.kind != "scalar"]
    tensors = [array for array in arrays if array is not None]
    if not tensors or any(library_of(tensor) != "torch" for tensor in tensors):
        return False
    return bool(is_traced or (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)))


def call(kernel: "Kernel", args: Sequence[Any]) -> Any:
    """Dynamo follows this function."""
    torch = sys.modules["torch"]
    left_out, given, differentiated = [], [], []
    for param, value in zip(kernel.params, args):  # noqa: B905
        if value is None and param.is_output:
            left_out.append(param.name)
            continue
        given.append(value)
        if isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled():
            differentiated.append(param.name)
    name = _prepare(kernel._op_name, tuple(left_out), tuple(differentiated))
    return getattr(torch.ops.tilec, name).default(*given)


def _prepare(op_name: str, left_out: tuple[str, ...], differentiated: tuple[str, ...]) -> str:
    """Dynamo runs this while it traces, and can hand it only constants."""
    return _operator_name(op_name, left_out, differentiated)


# What torch.compiler.assume_constant_result does, without importing PyTorch.
_prepare._dynamo_marked_constant = True  # type: ignore[attr-defined]


@functools.cache
def _operator_name(op_name: str, left_out: tuple[str, ...], differentiated: tuple[str, ...]) -> str:
    kernel = next(
        k for reference in kernels.valuerefs() if (k := reference()) and k._op_name == op_name
    )
    gradients = Backward(kernel).gradients if differentiated else {}
    for name in differentiated:
        if name not in gradients:
            raise ArgumentError(
                f"{kernel.name}: argument '{name}' requires a gradient, which no backward kernel "
                "computes; see with_backward(), or pass the tensor's detach()"
            )
    written = [p.name for p in kernel.params if p.is_written and p.name not in left_out]
    if differentiated and written:
        raise ArgumentError(f"{kernel.name}: leave out '{written[0]}', so that it has a gradient")
    return _register(kernel, left_out)


def operator_for(kernel: "Kernel", left_out: Sequence[str]) -> Any:
    outputs = [param.name for param in kernel.params if param.is_output]
    for name in left_out:
        if name not in outputs:
            raise ArgumentError(f"{kernel.name}: '{name}' is not a view that it only writes")
    import torch

    return getattr(
        torch.ops.tilec, _register(kernel, [n for n in outputs if n in left_out])
    ).default


def name_with(kernel: "Kernel", backward: Sequence["Kernel"]) -> str:
    if not backward or not all(isinstance(step, type(kernel)) for step in backward):
        raise ArgumentError(f"{kernel.name}: with_backward takes one or more tile kernels")
    names = " ".join(step._op_name for step in (kernel, *backward))
    return f"{kernel.name}_{hashlib.sha256(names.encode()).hexdigest()[:12]}"


def _declaration(param: Param, number: int) -> str:
    if param.kind != "scalar":
        kind = f"Tensor(a{number}!)" if param.is_written else "Tensor"
    else:
        kind = "bool" if param.type == "bool" else "float" if param._element.is_float else "SymInt"
    return f"{kind} {param.name}_"  # So that it is no word of PyTorch's, such as `self`.


def _register(kernel: "Kernel", left_out: Sequence[str]) -> str:
    name = "__".join((kernel._op_name, *left_out))
    with _registering:
        if name not in _operators:
            _operators[name] = _define(kernel, name, left_out)
    return name


def _define(kernel: "Kernel", name: str, left_out: Sequence[str]) -> Any:
    torch = sys.modules["torch"]
    given = [param for param in kernel.params if param.name not in left_out]
    results = ", ".join(["Tensor"] * len(left_out))
    schema = "({}) -> {}".format(
        ", ".join(_declaration(param, i) for i, param in enumerate(given)),
        results if len(left_out) == 1 else f"({results})",
    )

    def with_gaps(args: Sequence[Any]) -> list[Any]:
        rest = iter(args)
        return [None if param.name in left_out else next(rest) for param in kernel.params]

    def run(*args: Any) -> Any:
        return kernel._run(with_gaps(args))

    def run_fake(*args: Any) -> Any:
        all = with_gaps(args)
        return as_result(kernel._with_outputs(kernel._form_for(all), all)[1])

    written = [f"{param.name}_" for param in given if param.is_written]
    operator = torch.library.custom_op(f"tilec::{name}", run, mutates_args=written, schema=schema)
    operator.register_fake(run_fake)
    if kernel._backward and not written:
        backward = Backward(kernel)
        operator.register_autograd(backward.run, setup_context=backward.save)
    return operator


def _subject_of(gradient: str, names: Mapping[str, Param]) -> str | None:
    """The view whose gradient has this name."""
    subjects = (gradient.removeprefix(start) for start in ("d", "grad_") if gradient not in names)
    return next((name for name in subjects if name in names and names[name].kind == "view"), None)


class Backward:
    """A kernel's backward kernels, whose arguments are found by their names."""

    def __init__(self, kernel: "Kernel") -> None:
        self._steps = kernel._backward
        self._inputs = [param.name for param in kernel.params if not param.is_output]
        self._outputs = [param.name for param in kernel.params if param.is_output]
        self._seeds: dict[str, str] = {}  # The output that each name is the gradient of.
        self.gradients: dict[str, str] = {}  # The name of each input's.
        forward = {param.name: param for param in kernel.params}
        made: set[str] = set()
        for step in self._steps:
            for param in step.params:
                if problem := self._take(param, forward, made):
                    raise ArgumentError(f"{step.name}: '{param.name}' {problem}")
        self._saved = [
            n for n in forward if any(p.name == n for s in self._steps for p in s.params)
        ]
        changed = [p.name for p in kernel.params if p.is_written and not p.is_output]
        if changed and self._steps:
            raise ArgumentError(f"{kernel.name} has no gradient, since it changes '{changed[0]}'")

    def _take(self, param: Param, forward: Mapping[str, Param], made: set[str]) -> str | None:
        """Notes where the argument comes from, or says why there is none."""
        subject = _subject_of(param.name, forward)
        if param.name in forward or subject in self._outputs:
            self._seeds |= {param.name: subject} if subject else {}
            return "is autograd's, so it cannot be written" if param.is_written else None
        if param.is_written and param.kind == "view":
            made.add(param.name)
            self.gradients |= {subject: param.name} if subject else {}
        if param.name in made or param.default is not None:
            return None
        return (
            "is no parameter of the forward kernel, no gradient of an output of it, and not "
            "written by an earlier backward kernel"
        )

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        outputs = dict(zip(self._outputs, _as_outputs(output), strict=True))
        values = dict(zip(self._inputs, inputs, strict=True)) | outputs
        ctx.tensor_names = [name for name in self._saved if library_of(values[name])]
        ctx.scalars = {name: values[name] for name in self._saved if name not in ctx.tensor_names}
        ctx.save_for_backward(*(values[name] for name in ctx.tensor_names))
        ctx.mark_non_differentiable(
            *(v for n, v in outputs.items() if n not in self._seeds.values())
        )

    def run(self, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        values = ctx.scalars | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        values |= {name: incoming[self._outputs.index(of)] for name, of in self._seeds.items()}
        for step in self._steps:
            args = [values.get(param.name, param.default) for param in step.params]
            params = step._form_for(args).params
            for i, param in enumerate(params):
                if args[i] is None and not param.is_output:  # Atomics add to it.
                    shape = _outputs.shape_of(param, _outputs.named_sizes(params, args))
                    args[i] = values[param.name] = _outputs.allocate(param, shape, True, args)
            new = [param.name for param, value in zip(params, args, strict=True) if value is None]
            values |= zip(new, _as_outputs(step(*args)), strict=True)
        return tuple(values.get(self.gradients.get(name)) for name in self._inputs)
