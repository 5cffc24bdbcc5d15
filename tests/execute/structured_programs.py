"""Random kernels of branches, loops, barriers and shared memory, free of races, and their results in NumPy.

Each method returns a statement: its PTX, and a function that runs it for the threads of a mask.
"""

import itertools
import math
import operator
import random

import numpy as np

BLOCKS_IN_GRID = 3
VARIABLES = [f"%r{n}" for n in range(20, 24)]
INPUT_WORDS, TILE_WORDS, OUTPUT_ROWS = 256, 4096, 24
TOP = f".shared .align 16 .b8 tiles[{2 * 4 * TILE_WORDS}];"
SPECIALS = {"%r1": "tid.x", "%r2": "tid.y", "%r3": "ctaid.x", "%r4": "ntid.x", "%r5": "ntid.y"}
X, Y, BLOCK, THREAD, COLUMN = "%r1", "%r2", "%r3", "%r7", "%r8"
OPERATIONS = {"add.s32": np.add, "sub.s32": np.subtract, "xor.b32": np.bitwise_xor, "max.s32": np.maximum}


class StructuredProgram:
    def __init__(self, seed, block):
        self.rng, self.block = random.Random(seed), block
        self.threads = BLOCKS_IN_GRID * math.prod(block)
        self.number = self.rng.choice([0, 1, 5, block[0], block[0] + 3, 2 * block[0] - 1])
        self.input = np.random.default_rng(seed).integers(-99, 99, INPUT_WORDS, np.int32)
        self.names, self.rows = itertools.count(30), iter(range(len(VARIABLES), OUTPUT_ROWS))
        prologue = "".join(f"mov.u32 {register}, %{name};" for register, name in SPECIALS.items())
        prologue += (
            "mad.lo.s32 %r6, %r3, %r5, %r2; mad.lo.s32 %r7, %r6, %r4, %r1; mad.lo.s32 %r8, %r3, %r4, %r1;"
        )
        prologue += "mad.wide.s32 %d1, %r7, 4, %d0;"
        statements = [self.assign(variable, self.rng.choice([X, COLUMN, 3])) for variable in VARIABLES]
        phases = []
        for self.phase in range(3):
            pitch = block[0] + self.rng.choice([0, 1, 2])
            self.steps = self.rng.choice([(1, pitch), (1, pitch), (block[1] + 1, 1), (-3, 3 * pitch)])
            phases.append(self.sequence([self.statements(depth=2), ("bar.sync 0;", lambda active: None)]))
        statements += [phases[0], self.repeated(self.sequence(phases[1:]), most=3)]
        statements += [self.output(variable, row) for row, variable in enumerate(VARIABLES)]
        text, self._run = self.sequence(statements)
        self.text = f"{prologue}\n{text}\nend: ret;"

    def memory(self):
        return np.concatenate([self.input, np.zeros(OUTPUT_ROWS * self.threads, np.int32)])

    def expected(self):
        (width, height, _), thread = self.block, np.arange(self.threads, dtype=np.int32)
        x, block = thread % width, thread // (width * height)
        self.values = {X: x, Y: thread // width % height, BLOCK: block, THREAD: thread}
        self.values |= {COLUMN: block * width + x, "%r0": thread * 0 + self.number}
        self.tiles = np.zeros((BLOCKS_IN_GRID, 2 * TILE_WORDS), np.int32)
        self.result, self.live = self.memory(), np.ones(self.threads, bool)
        self._run(self.live.copy())
        return self.result

    def get(self, operand):
        return self.values[operand] if isinstance(operand, str) else np.full(self.threads, operand, np.int32)

    def put(self, register, values, active):
        self.values[register] = np.where(active, values, self.values.get(register, 0)).astype(np.int32)

    def sequence(self, statements):
        def run(active):
            for _, each in statements:
                each(active & self.live)

        return "\n".join(text for text, _ in statements), run

    def repeated(self, statement, most):
        """Perhaps in loops, which all of a block's threads go round equally often, or skip."""
        if self.rng.random() < 0.4 or not most:
            return statement
        (text, run_once), n, end = (
            self.repeated(statement, most - 1),
            next(self.names),
            self.rng.choice([2, 3]),
        )

        def run(active):
            for trip in range(end):
                run_once(active & (self.get(BLOCK) + trip < end))

        test = f"setp.ge.s32 %p{n}, %r{n}, {end}; @%p{n} bra out{n};"
        step = f"add.s32 %r{n}, %r{n}, 1;"
        return f"mov.u32 %r{n}, {BLOCK}; top{n}: {test}\n{text}\n{step} bra top{n}; out{n}:", run

    def statements(self, depth):
        kinds = [self.compute, self.compute, self.load, self.store, self.load_shared, self.store_shared]
        kinds += [lambda: self.branch(depth - 1)] * 4 * depth + [lambda: self.loop(depth - 1)] * 2 * depth
        return self.sequence([self.rng.choice(kinds)() for _ in range(self.rng.randint(1, 2 + (depth == 2)))])

    def assign(self, target, a, operation="add.s32", b=0):
        return (
            f"{operation} {target}, {a}, {b};",
            lambda active: self.put(target, OPERATIONS[operation](self.get(a), self.get(b)), active),
        )

    def compute(self):
        a, b = self.rng.choice(VARIABLES), self.rng.choice([*VARIABLES, X, Y, "%r0", 1, 32])
        return self.assign(self.rng.choice([a, *VARIABLES]), a, self.rng.choice(list(OPERATIONS)), b)

    def output(self, variable, row):
        start = INPUT_WORDS + row * self.threads

        def run(active):
            self.result[start : start + self.threads][active] = self.get(variable)[active]

        return f"st.global.u32 [%d1+{4 * start}], {variable};", run

    def store(self):
        return self.output(self.rng.choice(VARIABLES), next(self.rows, OUTPUT_ROWS - 1))

    def load(self):
        target, index, n = self.rng.choice(VARIABLES), self.rng.choice([*VARIABLES, X, Y]), next(self.names)
        return (
            f"and.b32 %r{n}, {index}, {INPUT_WORDS - 1}; mad.wide.s32 %d{n}, %r{n}, 4, %d0;"
            f"ld.global.u32 {target}, [%d{n}];",
            lambda active: self.put(target, self.input[self.get(index) % INPUT_WORDS], active),
        )

    def shared_place(self, tile, steps):
        """Returns the PTX that finds it, the operand, and a function that gives each thread's index."""
        a, b, c, start = (*(f"%r{next(self.names)}" for _ in range(3)), tile * TILE_WORDS + 1500)
        text = f"mov.u32 {a}, tiles; mad.lo.s32 {b}, {X}, {4 * steps[0]}, {a};"
        text += f"mad.lo.s32 {c}, {Y}, {4 * steps[1]}, {b};"
        return text, f"[{c}+{4 * start}]", lambda: start + steps[0] * self.get(X) + steps[1] * self.get(Y)

    def store_shared(self):
        (text, place, index), source = (
            self.shared_place(self.phase % 2, self.steps),
            self.rng.choice(VARIABLES),
        )

        def run(active):
            self.tiles[self.get(BLOCK)[active], index()[active]] = self.get(source)[active]

        return f"{text} st.shared.u32 {place}, {source};", run

    def load_shared(self):
        steps = self.rng.choice([0, 1, 1, 2, -1, 5]), self.rng.choice([0, 1, self.block[0]])
        (text, place, index), target = (
            self.shared_place(1 - self.phase % 2, steps),
            self.rng.choice(VARIABLES),
        )
        return (
            f"{text} ld.shared.u32 {target}, {place};",
            lambda active: self.put(target, self.tiles[self.get(BLOCK), index()], active),
        )

    def comparison(self, predicate):
        """Returns its PTX, and a function that says where it holds."""
        rng, shifted = self.rng, f"%r{next(self.names)}"
        index, shift = (
            rng.choice([X, X, X, Y, COLUMN, THREAD, *VARIABLES[:1]]),
            rng.choice([0, 0, 0, 1, -2, -32]),
        )
        bound = rng.choice([0, 0, 1, 7, 31, 32, self.block[0] - 1, "%r0", "%r0", BLOCK])
        name, sign = rng.choice(["eq", "eq", "eq", "ne", "lt", "le", "gt", "ge"]), rng.choice("su")
        kind, order = {"s": np.int32, "u": np.uint32}[sign], rng.choice([1, 1, -1])
        operands = ", ".join(map(str, [shifted, bound][::order]))
        return (
            f"add.s32 {shifted}, {index}, {shift}; setp.{name}.{sign}32 {predicate}, {operands};",
            lambda: getattr(operator, name)(
                *[(self.get(index) + shift).view(kind), self.get(bound).view(kind)][::order]
            ),
        )

    def condition(self):
        """Returns its PTX, the predicate, and a function that says where it holds."""
        p, q, r = (f"%p{next(self.names)}" for _ in range(3))
        (first, left), (second, right) = self.comparison(p), self.comparison(q)
        if not (name := self.rng.choice(["", "", "", "and", "or", "or", "xor"])):
            return first, p, left
        combine = getattr(np, f"logical_{name}")
        return f"{first}{second} {name}.pred {r}, {p}, {q};", r, lambda: combine(left(), right())

    def branch(self, depth):
        (test, predicate, holds), n = self.condition(), next(self.names)
        (taken, run_taken), (other, run_other) = self.statements(depth), self.sequence([])
        if (dice := self.rng.random()) < 0.3:
            other, run_other = self.statements(depth)
        exits = dice > 0.93

        def run(active):
            chosen = holds()
            run_taken(active & chosen)
            self.live &= ~(active & chosen & exits)
            run_other(active & ~chosen)

        ending = self.rng.choice(["ret;", "bra end;"]) if exits else f"bra join{n};" if other else ""
        return f"{test} @!{predicate} bra else{n};\n{taken} {ending}\nelse{n}: {other}\njoin{n}:", run

    def loop(self, depth):
        """It runs at least once, and may also be left from its middle."""
        n, start = next(self.names), self.rng.choice([0, 0, X, Y, COLUMN])
        counter, step, end = f"%r{n}", *self.rng.choice([(1, 3), (16, 40), (32, 70)])
        test, predicate, holds = self.condition() if self.rng.random() < 0.3 else ("", "", lambda: False)
        (first, run_first), (second, run_second) = self.statements(depth), self.compute()
        keep, run_keep = (
            self.assign(self.rng.choice(VARIABLES), counter) if self.rng.random() < 0.5 else self.sequence([])
        )

        def run(active):
            self.put(counter, self.get(start), active)
            going = active.copy()
            while going.any():
                run_first(going)
                going &= self.live & np.logical_not(holds())
                run_second(going)
                self.put(counter, self.get(counter) + step, going)
                going &= self.get(counter) < end
            run_keep(active & self.live)

        leave = f"{test} @{predicate} bra out{n};" if test else ""
        return (
            f"mov.u32 {counter}, {start}; top{n}: {first}\n{leave} {second}"
            f"add.s32 {counter}, {counter}, {step};"
            f"setp.lt.s32 %p{n}, {counter}, {end}; @%p{n} bra top{n};\nout{n}: {keep}",
            run,
        )
