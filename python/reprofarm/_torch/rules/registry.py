"""The tables of rules.

A rule runs with the guard off. So it may use only our kernels, the operators of exact.py, and +, -,
* and / on FP32 tensors. It may add or multiply by a Python number, but must divide by a tensor: a
GPU would multiply by the number's reciprocal.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Rule = TypeVar("Rule", bound=Callable[..., Any])

# A rule returns this if torch's own form is right for the operands. From a function's rule, it
# leaves the call to the operator guard.
STOCK: Any = object()

# By an ATen operator's name. A rule takes the operator and then its arguments, and serves all its
# overloads, those that work in place too.
OPERATOR_RULES: dict[str, Callable[..., Any]] = {}
# By a Python function of torch. A rule takes the scope, the function, and then its arguments.
FUNCTION_RULES: dict[Any, Callable[..., Any]] = {}


def operator(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        OPERATOR_RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def function(*functions: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FUNCTION_RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register
