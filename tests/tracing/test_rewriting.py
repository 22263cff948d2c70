"""A rewritten copy does what its original does, on real code that nobody wrote for this."""

import argparse
import dis
import fractions
import json.decoder
import textwrap
import traceback
import types

import pytest

from widenet.tracing.rewriting import rewrite


class Hook:
    """Rewrites all the Python code that is called."""

    def __init__(self):
        self.copies = {}

    def __matmul__(self, callee):
        if type(callee) is types.MethodType:
            return types.MethodType(self @ callee.__func__, callee.__self__)
        if type(callee) is not types.FunctionType:
            return callee
        if (code := callee.__code__) not in self.copies:
            self.copies[code] = rewrite(code, self, lambda name: Same()).code
        parts = callee.__globals__, None, callee.__defaults__, callee.__closure__
        copy = types.FunctionType(self.copies[code], *parts)
        copy.__kwdefaults__ = callee.__kwdefaults__
        return copy


class Same:
    def __matmul__(self, owner):
        return owner


def work():
    parser = argparse.ArgumentParser(prog="p", description="words " * 50)
    parser.add_argument("--sizes", type=int, nargs="+")
    return (
        parser.parse_args(["--siz", "1", "2"]),
        parser.format_help(),
        textwrap.shorten("a b c " * 30, 40),
        fractions.Fraction("3.14159").limit_denominator(100),
        json.decoder.py_scanstring(r'"a\u1234\n"', 1),
        [x.opname for x in dis.get_instructions(textwrap.dedent)],
    )


def test_the_standard_library_gives_the_same_results():
    hook = Hook()
    assert (hook @ work)() == work() and len(hook.copies) > 30


def test_long_jumps_handlers_and_lines_survive():
    body = "".join(f"            total += abs(k - {k}.5).real\n" for k in range(300))
    source = f"""def f(total=0):
    for k in range(3):
        try:
{body}            total += 1 // (k - 1)
        except ZeroDivisionError:
            continue
    raise KeyError(total)"""
    exec(source, scope := {})
    ends = []
    for f in scope["f"], Hook() @ scope["f"]:
        with pytest.raises(KeyError) as caught:
            f()
        ends.append((caught.value.args, traceback.extract_tb(caught.tb)[-1].lineno))
    assert ends[0] == ends[1]
