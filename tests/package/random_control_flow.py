"""Random nests of If and Loop over small integers, each with a function that computes the same.

Results are picked freely among the tensors in scope, so bodies swap, repeat and pass on their
inputs, and scatters may work in place."""

import itertools
import random

import numpy as np
import small

WIDTH = 6
ROW = f"int32[{WIDTH}]"
CONSTANTS = """
    prime = Constant<value = int32 {97}>()  half = Constant<value = int32 {48}>()
    three = Constant<value = int32 {3}>()  yes = Constant<value = bool {1}>()
    zero = Constant<value_int = 0>()  two = Constant<value_int = 2>()
    first = Constant<value_ints = [0]>()  ends = Constant<value_ints = [0, 5]>()
    middle = Constant<value_ints = [2, 3]>()"""


class Maker:
    """Each of its statements is text, the names that it defines, and a function that adds those to
    a dict of arrays."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()

    def names(self, count):
        return [f"v{next(self.numbers)}" for _ in range(count)]

    def pick(self, scope):
        return self.random.choice(scope[-4:] if self.random.random() < 0.7 else scope)

    def block(self, scope, count, depth):
        """Its text, its `count` results, and a function from the arrays in scope to theirs."""
        scope, texts, steps = list(scope), [], []
        kinds = [self.mix, self.scatter] + ([self.branch, self.loop, self.loop] if depth else [])
        for _ in range(self.random.randint(depth, 3)):
            text, made, step = self.random.choice(kinds)(scope, depth - 1)
            scope += made
            texts.append(text)
            steps.append(step)
        results, sources = self.names(count), [self.pick(scope) for _ in range(count)]
        texts += [f"{to} = Identity({x})" for to, x in zip(results, sources, strict=True)]

        def run(outer):
            arrays = dict(outer)
            for step in steps:
                step(arrays)
            return [arrays[x] for x in sources]

        return "\n".join(texts), results, run

    def mix(self, scope, _):
        a, b, (y,) = self.pick(scope), self.pick(scope), self.names(1)
        text = f"{y}a = Mul({a}, three)  {y}b = Add({y}a, {b})  {y} = Mod({y}b, prime)"
        return text, [y], lambda v: v.update({y: (3 * v[a] + v[b]) % 97})

    def scatter(self, scope, _):
        a, b, (y,) = self.pick(scope), self.pick(scope), self.names(1)

        def step(v):
            v[y] = v[a].copy()
            v[y][[0, 5]] = v[b][[2, 3]]

        return f"{y}a = Gather({b}, middle)  {y} = ScatterElements({a}, ends, {y}a)", [y], step

    def branch(self, scope, depth):
        a, made = self.pick(scope), self.names(self.random.randint(1, 2))
        sides = [self.block(scope, len(made), depth) for _ in range(2)]
        then, otherwise = (f"g () => ({rows(names)}) {{ {text} }}" for text, names, _ in sides)
        y = made[0]
        text = f"""{y}a = Gather({a}, zero)  {y}b = Less({y}a, half)
            {", ".join(made)} = If({y}b) <then_branch = {then}, else_branch = {otherwise}>"""

        def step(v):
            v.update(zip(made, sides[0 if v[a][0] < 48 else 1][2](v), strict=True))

        return text, made, step

    def loop(self, scope, depth):
        """It has two trips and a stack, or a count from the data, or it may stop early."""
        kind, count = self.random.choice(["stacks", "data", "early"]), self.random.randint(1, 3)
        starts, inner = [self.pick(scope) for _ in range(count)], self.names(count)
        made, a = self.names(count + (kind == "stacks")), self.pick(scope)
        body, results, run = self.block(scope + inner, len(made), depth)
        y, outputs, after = made[0], list(made), ""
        go = f"{y}go = Identity({y}on)"
        if kind == "early":
            go = f"{y}e = Gather({results[0]}, two)  {y}go = Less({y}e, half)"
        if kind == "stacks":
            outputs[-1] += "s"
            after = f"{made[-1]} = ReduceMax<keepdims = 0>({outputs[-1]}, first)"
        text = f"""{y}a = Gather({a}, zero)  {y}b = Mod({y}a, three)  {y}c = Cast<to = 7>({y}b)
            {", ".join(outputs)} = Loop({y + "c" if kind == "data" else "two"}, yes,
                {", ".join(starts)}) <body = g (int64 {y}i, bool {y}on, {rows(inner)})
                    => (bool {y}go, {rows(results)}) {{ {body} {go} }}> {after}"""

        def step(v):
            carried, stack = [v[x] for x in starts], []
            for _ in range(v[a][0] % 3 if kind == "data" else 2):
                got = run(v | dict(zip(inner, carried, strict=True)))
                carried, stack = got[:count], stack + got[count:]
                if kind == "early" and carried[0][2] >= 48:
                    break
            v.update(zip(made, carried + ([np.max(stack, 0)] if stack else []), strict=True))

        return text, made, step


def rows(names):
    return ", ".join(f"{ROW} {name}" for name in names)


def random_model(seed):
    """The model, whose inputs are a, b and c, and a function from those to its three outputs."""
    text, results, run = Maker(seed).block(["a", "b", "c"], 3, 3)
    model = small.model(f"g ({rows('abc')}) => ({rows(results)}) {{ {CONSTANTS} {text} }}")
    return model, lambda inputs: dict(zip(results, run(inputs), strict=True))
